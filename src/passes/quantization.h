// Which convolutions multiply 8-bit integers.
#pragma once

#include "ir/graph.h"
#include "ir/quantizer.h"
#include "passes/integer_weights.h"

namespace planish {

// What calibration found of a tensor. Values beyond it saturate.
struct TensorRange {
  float largest = 0;  // Magnitude.
  bool is_signed = true;

  bool operator==(const TensorRange&) const = default;
};
using TensorRanges = std::map<std::string, TensorRange>;  // By the user's names.

// A convolution whose input and weights the model itself quantises loses nothing by it, and does so at any precision.
// With `may_round`, so does one whose input has a range, and weights are rounded if they must be.
struct Quantization {
  IntegerSupport support;
  bool may_round = false;
  TensorRanges ranges;
  std::function<bool(const Node&)> is_excepted = [](const Node&) { return false; };
  std::shared_ptr<ExactWeights> is_exact = std::make_shared<ExactWeights>();
};

// Whether a node of an optimised graph is a convolution that pays in integers, and is no part of box decoding.
bool suits_integers(const Node& node, const IntegerSupport& support);
// The positions of its inputs that calibration quantises: x, and residuals.
std::vector<size_t> calibrated_inputs(const Node& conv);
// The names that a range of these elements may have: the value's own, then those of what it only rearranges. Which of
// them is left on a layer's input depends on the shapes, as a view that changes nothing is dropped.
std::vector<std::string> names_for_range(const Value* value);

struct RangeCoverage {
  int layers = 0;  // That would be in integers if their input had a range.
  std::vector<const Node*> lacking;
};
RangeCoverage coverage_of(const Graph& optimized, const TensorRanges& ranges);

}  // namespace planish
