// What a matrix op may round its operands to.
#pragma once

#include <optional>
#include <string_view>

#include "base/dtype.h"

namespace planish {

// A permission: a target that lacks a precision computes wider.
enum class Precision : uint8_t { kFp32, kTf32, kFp16, kBf16, kInt8 };

std::string_view name_of(Precision precision);  // "fp32", "tf32", "fp16", "bf16", "int8".
std::optional<Precision> precision_named(std::string_view name);
// The type of the floating-point activations stored between matrix ops.
DType activation_type(Precision precision);

}  // namespace planish
