#pragma once

#include "ir/op.h"

namespace planish {

// softmax(scale * q * transpose(k) + mask) * v. Inputs, all of one rank: q [...,S,D], k [...,T,D] and v [...,T,E],
// whose leading axes broadcast, and optionally a float32 mask that broadcasts to [...,S,T]. The result [...,S,E] has
// v's type. Scores are rounded to float32, so a row masked throughout by the lowest float weighs all keys alike.
struct Attention {
  static constexpr std::string_view kName = "Attention";
  static constexpr int kMask = 3;
  static constexpr int64_t kLargestHead = 128;  // D and E.
  double scale = 1;
  bool zeroes_nan = false;  // A row whose weights are NaNs, as when all its scores are -inf, gives zeros.

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
