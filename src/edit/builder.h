// Adds standard nodes to a graph, under names of their own.
#pragma once

#include "edit/graphs.h"

namespace planish::edit {

class Builder {
 public:
  Builder(Graph& graph, std::string prefix) : graph_(graph), prefix_(std::move(prefix)), fresh_(graph) {}

  // Each returns the name of its result.
  std::string operator()(const std::string& op, Names inputs, Attributes attributes = {}) {
    return add(op, std::move(inputs), std::move(attributes), 1).outputs[0];
  }
  std::string constant(const Constant& value) {
    return graph_.initializers.emplace_back(fresh_(prefix_ + "/constant"), value).first;
  }
  std::string list(const Shape& values) { return constant(integers(values)); }
  std::string reals(const Shape& shape, const std::vector<double>& values) {
    return constant(Constant(Tensor::from_doubles({DType::kFloat32, shape}, values)));
  }

  Node& add(const std::string& op, Names inputs, Attributes attributes, size_t outputs) {
    Names names(outputs);
    for (std::string& name : names) name = fresh_(fmt::format("{}/{}_{}", prefix_, op, count_++));
    return graph_.nodes.emplace_back(Node{names[0], op, "", std::move(inputs), names, std::move(attributes)});
  }
  std::string fresh(const std::string& name) { return fresh_(name); }

 private:
  Graph& graph_;
  std::string prefix_;
  onnx::FreshNames fresh_;
  int count_ = 0;
};

}  // namespace planish::edit
