#include "ir/quantizer.h"

#include <fmt/core.h>

namespace planish {

Term Quantizer::quantize(Term real) const {
  const Term steps = call(Fn::kRound, cast(real, DType::kFloat32) / scale);
  return cast(minimum(maximum(zero == 0 ? steps : steps + zero, lowest()), lowest() + 255), dtype);
}

Term Quantizer::dequantize(Term integer, DType to) const {
  const Term steps = cast(integer, DType::kFloat32);
  return cast((zero == 0 ? steps : steps + -zero) * scale, to);
}

std::string to_string(const Quantizer& quantizer) {
  return fmt::format("{} in steps of {} from {}", name_of(quantizer.dtype), quantizer.scale, quantizer.zero);
}

}  // namespace planish
