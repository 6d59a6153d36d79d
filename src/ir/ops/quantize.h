// Between real numbers and 8-bit integers. These last only until convolutions have taken them in: the rest become
// Pointwise, so no target sees one.
#pragma once

#include "ir/op.h"
#include "ir/quantizer.h"

namespace planish {

struct Quantize {
  static constexpr std::string_view kName = "Quantize";
  Quantizer quantizer;

  Expr expression(DType from) const;
  std::string attributes() const { return to_string(quantizer); }
  std::vector<TensorType> infer(Types inputs) const { return {{quantizer.dtype, inputs[0].shape}}; }
  void reference(Tensors inputs, Tensors outputs) const;
};

struct Dequantize {
  static constexpr std::string_view kName = "Dequantize";
  Quantizer quantizer;
  DType to = DType::kFloat32;

  Expr expression() const;
  std::string attributes() const { return fmt::format("{} to {}", to_string(quantizer), name_of(to)); }
  std::vector<TensorType> infer(Types inputs) const { return {{to, inputs[0].shape}}; }
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
