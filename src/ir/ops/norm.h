#pragma once

#include "ir/op.h"

namespace planish {

// LayerNorm or RMSNorm of the last axis. Inputs: x [...,N]; float32 scale [N] and bias [N]; and optionally a residual
// of x's type, which is added to x first.
struct Norm {
  static constexpr std::string_view kName = "Norm";
  static constexpr int kResidual = 3;
  static constexpr int64_t kLongest = 1 << 14;  // Kernels hold a row in registers.
  double epsilon = 0;
  bool centred = true;  // The mean is subtracted: LayerNorm.

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
