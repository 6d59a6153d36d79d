// Changes to a model at the level of ONNX.
#pragma once

#include <set>

#include "import/onnx/model.h"

namespace planish::onnx {

// Gives tensors names that a graph, and the graphs inside it, do not have.
class FreshNames {
 public:
  explicit FreshNames(const Graph& graph) { collect(graph); }
  std::string operator()(std::string wanted);
  bool take(const std::string& name) { return taken_.insert(name).second; }  // False if it is in use.
  bool has(const std::string& name) const { return taken_.contains(name); }

 private:
  void collect(const Graph& graph);

  std::set<std::string> taken_;
};

// An input x is to be given as q, of another type: x = (q - mean) * scale. An integer can only change its type.
struct InputConversion {
  DType dtype = DType::kUint8;
  // None, one number, or one a channel. The channels are axis 1 if that has as many, else the last axis.
  std::vector<double> mean;
  std::vector<double> scale;
};

// Puts the conversion in front of input number `index`, which keeps its name. Given a mean or a scale, a detector
// no longer normalises its pictures.
void convert_input(Model& model, size_t index, const InputConversion& conversion);
// Casts output number `index`, which keeps its name.
void convert_output(Model& model, size_t index, DType dtype);

}  // namespace planish::onnx
