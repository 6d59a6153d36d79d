// The figures that `inspect` and `view` give of a model.
#pragma once

#include "engine/engine.h"
#include "view/trace.h"

namespace planish::cli {

std::string domain_name(const std::string& domain);
std::map<std::string, int64_t> op_counts(const onnx::Model& model);  // Of the main graph.
std::vector<std::pair<std::string, int64_t>> commonest_ops(const onnx::Model& model);

// In initializers and Constant nodes, but for those of int64, which are shapes and indices.
struct Parameters {
  int64_t count = 0;
  int64_t bytes = 0;
};
Parameters parameters_of(const onnx::Graph& graph);

std::string magnitude_text(int64_t count);  // "731", "1.87 M"
// Names and values: the producer, the opsets, the nodes and the parameters.
std::vector<std::vector<std::string>> model_rows(const onnx::Model& model);

struct Cost {
  std::string device;
  int64_t flops = 0;  // Of matrix ops, with a multiply-add as two.
  std::vector<LayerInfo> fallbacks;
};
// Of the way that the trace took, which must have no problem. It compiles nothing.
Cost cost_of(const Blueprint& blueprint, const view::Trace& trace, const RuntimeOptions& options);

}  // namespace planish::cli
