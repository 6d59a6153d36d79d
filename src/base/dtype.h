// Element types.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <type_traits>

#include "base/half.h"

namespace planish {

// The values are ONNX's.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBFloat16 = 16,
};

inline constexpr DType kAllDTypes[] = {
    DType::kFloat32, DType::kUint8,   DType::kInt8,    DType::kUint16, DType::kInt16,  DType::kInt32,   DType::kInt64,
    DType::kBool,    DType::kFloat16, DType::kFloat64, DType::kUint32, DType::kUint64, DType::kBFloat16};

// Returns f(T{}), where T is the C++ type of an element.
template <class F>
constexpr decltype(auto) visit_dtype(DType dtype, F&& f) {
  switch (dtype) {
    case DType::kUint8: return f(uint8_t{});
    case DType::kInt8: return f(int8_t{});
    case DType::kUint16: return f(uint16_t{});
    case DType::kInt16: return f(int16_t{});
    case DType::kInt32: return f(int32_t{});
    case DType::kInt64: return f(int64_t{});
    case DType::kBool: return f(bool{});
    case DType::kFloat16: return f(Half{});
    case DType::kFloat64: return f(double{});
    case DType::kUint32: return f(uint32_t{});
    case DType::kUint64: return f(uint64_t{});
    case DType::kBFloat16: return f(BFloat16{});
    case DType::kFloat32: break;
  }
  return f(float{});
}

template <class T>
constexpr DType dtype_of() {
  for (const DType dtype : kAllDTypes)
    if (visit_dtype(dtype, [](auto element) { return std::is_same_v<decltype(element), T>; })) return dtype;
  return DType{};
}

int64_t size_of(DType dtype);
bool is_float(DType dtype);
bool is_signed_integer(DType dtype);
// float32, float16 or bfloat16: kernels compute all three as float32.
bool computes_as_float32(DType dtype);

// NumPy's names: "float32", "int64", "bool", and "bfloat16".
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

// One element as another type. Integers wrap; a float is truncated to 64 bits (NaN gives 0), and then wraps.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Wide = std::conditional_t<std::is_same_v<To, uint64_t>, uint64_t, int64_t>;
    using Limits = std::numeric_limits<Wide>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(Limits::max())) return static_cast<To>(Limits::max());
    if (value <= static_cast<From>(Limits::min())) return static_cast<To>(Limits::min());
    return static_cast<To>(static_cast<Wide>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace planish
