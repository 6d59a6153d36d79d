// Finds, on sample inputs, the tensors that an fp16 engine must keep wider.
#pragma once

#include "accuracy/survey.h"
#include "engine/options.h"

namespace planish::accuracy {

// A quarter of float16's range, as other inputs may reach further than the samples.
inline constexpr double kLargestNarrow = 65504.0 / 4;

struct Overflow {
  bool factor = false;  // The layer multiplies such a tensor; else it makes one that would be stored narrow.
  std::vector<std::string> nodes;
  double largest = 0;
};

// The layers come in the order that they run in.
std::vector<Overflow> find_overflows(const onnx::Model& model, std::span<const Sample> samples, int threads);

Overflows nodes_of(std::span<const Overflow> overflows);

}  // namespace planish::accuracy
