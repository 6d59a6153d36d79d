#pragma once

#include "ir/layout.h"
#include "ir/op.h"
#include "ir/quantizer.h"
#include "ir/window.h"

namespace planish {

inline constexpr int64_t kStemChannels = 4;  // The most that an image has.

// Inputs: x [N,C,...], weights [M,C/groups,...kernel], bias [M], then the operands of the epilogue.
// The result [N,M,...] is epilogue(convolution + bias, operands...), each operand broadcast to it.
//
// x may be 8-bit integers. Then the weights are int8, and in place of the bias is float32 [2,M]: the biases, and the
// scales that the exact sums are multiplied by first.
struct Conv {
  static constexpr std::string_view kName = "Conv";
  static constexpr int kOperands = 3;  // Where the operands start.
  Window window;
  int64_t groups = 1;
  std::optional<Expr> epilogue;  // Its input 0 and its result have the type of x or, for integers, any float type.
  // If not empty, the result is cut into outputs of these many channels. Then there is one group, and no operand.
  std::vector<int64_t> splits;
  int zero = 0;                       // Is taken from integers x. Padding stands for it.
  std::vector<Quantizer> quantizers;  // None, or one for each output, which it applies last.
  // If not 0, each pixel's channels are cut into rows of this many before the epilogue, and the one float32 output is
  // [N,...,M/row_width,row_width]. Only backend/row_conv.h sets it.
  int64_t row_width = 0;

  Layout as_rows(const Layout& result) const;  // Of [N,M,...].
  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
