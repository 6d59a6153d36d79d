#include "backend/precision.h"

namespace planish {
namespace {

constexpr std::string_view kNames[] = {"fp32", "tf32", "fp16", "bf16", "int8"};

}  // namespace

std::string_view name_of(Precision precision) { return kNames[static_cast<size_t>(precision)]; }

std::optional<Precision> precision_named(std::string_view name) {
  for (size_t i = 0; i < std::size(kNames); ++i)
    if (kNames[i] == name) return static_cast<Precision>(i);
  return std::nullopt;
}

DType activation_type(Precision precision) {
  if (precision == Precision::kFp16) return DType::kFloat16;
  return precision == Precision::kBf16 ? DType::kBFloat16 : DType::kFloat32;
}

}  // namespace planish
