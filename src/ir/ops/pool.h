#pragma once

#include "ir/op.h"
#include "ir/window.h"

namespace planish {

// The maximum or mean of each window of x [N,C,...]. Padding never wins a maximum.
struct Pool {
  static constexpr std::string_view kName = "Pool";
  enum class Kind { kMax, kMean };
  Kind kind = Kind::kMax;
  Window window;
  // Whether a mean divides by the taps in the padding too. Those that ceil_mode adds beyond it never count.
  bool count_padding = false;

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
