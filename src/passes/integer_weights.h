// Weights as int8, with a step for each filter.
#pragma once

#include <map>
#include <mutex>

#include "ir/constant.h"

namespace planish {

// A filter whose weights are 8-bit multiples of some step, as a quantised model's are even after a batch norm has been
// folded in, gets that step. Any other is rounded to 127 steps on either side of zero.
Constant integer_weights(const Constant& weights);
// [2, filters]: the biases, less what `zero` in every input adds to a result; and the steps times the input's scale.
Constant biases_and_scales(const Constant& weights, const Constant& bias, float input_scale, int zero);

// Remembers its answers, so that lowering another shape reads no weight. Thread-safe.
class ExactWeights {
 public:
  bool operator()(const Constant& weights);  // Whether integer_weights() rounds nothing.

 private:
  std::mutex mutex_;
  std::map<Digest, bool> known_;
};

}  // namespace planish
