#include "ir/ops/quantize.h"

#include "ir/ops/pointwise.h"

namespace planish {

Expr Quantize::expression(DType from) const {
  ExprBuilder builder;
  return builder.finish(quantizer.quantize(builder.input(0, from)));
}

void Quantize::reference(Tensors inputs, Tensors outputs) const {
  Pointwise{expression(inputs[0].dtype())}.reference(inputs, outputs);
}

Expr Dequantize::expression() const {
  ExprBuilder builder;
  return builder.finish(quantizer.dequantize(builder.input(0, quantizer.dtype), to));
}

void Dequantize::reference(Tensors inputs, Tensors outputs) const {
  Pointwise{expression()}.reference(inputs, outputs);
}

}  // namespace planish
