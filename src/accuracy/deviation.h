// How far a tensor is from what it should be, and how far is too far.
#pragma once

#include "backend/precision.h"
#include "base/tensor.h"
#include "import/onnx/model.h"

namespace planish::accuracy {

struct Deviation {
  // For floats the relative L2 error, and for other types the share of the elements that differ. Infinite if the
  // shapes differ, or if an infinity or a NaN is on one side only.
  double error = 0;
  double largest_difference = 0;  // Among the finite elements, like the next.
  double largest_expected = 0;
  int64_t not_finite = 0;   // Elements that should have been finite.
  int64_t only_finite = 0;  // Finite elements where the expected ones are not.
  int64_t nans = 0;         // Whether they are expected or not.

  bool within(double tolerance) const { return error <= tolerance && nans == 0; }
  void keep_worst(const Deviation& other);
};

Deviation deviation_of(const Tensor& found, const Tensor& expected);

// The error that rounding alone seldom passes. The references round to a model's own types, so those count too.
double usual_tolerance(const onnx::Model& model, Precision precision);

}  // namespace planish::accuracy
