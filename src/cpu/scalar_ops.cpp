#include "cpu/scalar_ops.h"

#include <utility>

#include "ir/scalar.h"

namespace planish::cpu {
namespace {

template <class T>
using Held = std::conditional_t<std::is_same_v<T, double> || std::is_same_v<T, uint64_t>, T,
                                std::conditional_t<std::is_integral_v<T> && (sizeof(T) > 1), int64_t, float>>;

template <class F>
decltype(auto) visit_held(DType held, const F& f) {
  if (held == DType::kFloat32) return f(float{});
  if (held == DType::kFloat64) return f(double{});
  return held == DType::kInt64 ? f(int64_t{}) : f(uint64_t{});
}

template <class T>
T read(const Source& source, int64_t i) {
  return reinterpret_cast<const T*>(source.data)[i & source.mask];
}

// `Stored` is what memory holds for a `From`: a caller's bool may be any byte.
template <class From, class To, class Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>>
void convert_block(const Block& from, const Block& to, int64_t rows, int64_t columns) {
  const int64_t from_step = from.column_stride;
  const int64_t to_step = to.column_stride;
  if (from.row_stride == columns * from_step && to.row_stride == columns * to_step) columns *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row) {
    const Stored* source = reinterpret_cast<const Stored*>(from.data) + row * from.row_stride;
    To* target = reinterpret_cast<To*>(to.data) + row * to.row_stride;
    for (int64_t c = 0; c < columns; ++c) target[c * to_step] = convert<To>(convert<From>(source[c * from_step]));
  }
}

template <class From, class To>
void cast(const Call& call) {
  const Source source = call.sources[0];
  auto* result = reinterpret_cast<Held<To>*>(call.result);
  for (int64_t i = 0, count = call.count; i < count; ++i)
    result[i] = convert<Held<To>>(convert<To>(read<From>(source, i)));
}

template <class T>
void choose(const Call& call) {
  auto* result = reinterpret_cast<T*>(call.result);
  const auto sources = call.sources;
  for (int64_t i = 0, count = call.count; i < count; ++i)
    result[i] = read<T>(sources[read<float>(sources[0], i) != 0 ? 1 : 2], i);
}

template <class T, class Result>
void compute(const Call& call) {
  auto* result = reinterpret_cast<Result*>(call.result);
  const Source second = call.sources[arity(call.fn) - 1];
  for (int64_t i = 0; i < call.count; ++i) {
    const T a = read<T>(call.sources[0], i);
    const T b = read<T>(second, i);
    if constexpr (std::is_integral_v<T>) {
      result[i] = static_cast<Result>(integer_function(call.fn, a, b));
    } else {
      result[i] = static_cast<Result>(real_function(call.fn, a, b));
    }
  }
}

// The same with the function known, so that index arithmetic has no branch in its loop.
template <Fn kFn>
void compute_index(const Call& call) {
  using Result = std::conditional_t<(kFn >= Fn::kEqual), float, int64_t>;
  auto* result = reinterpret_cast<Result*>(call.result);
  const Source a = call.sources[0];
  const Source b = call.sources[1];
  for (int64_t i = 0, count = call.count; i < count; ++i)
    result[i] =
        static_cast<Result>(static_cast<int64_t>(integer_function(kFn, read<int64_t>(a, i), read<int64_t>(b, i))));
}

template <Fn... kFns>
Operation index_operation(Fn fn) {
  Operation found = nullptr;
  ((found = fn == kFns ? compute_index<kFns> : found), ...);
  return found;
}

}  // namespace

DType held_as(DType dtype) {
  return visit_dtype(dtype, []<class T>(T) {
    constexpr DType kHeld = dtype_of<Held<T>>();
    return kHeld;
  });
}

Copy load_kernel(Isa isa, DType dtype) {
  if (held_as(dtype) == dtype) return copy_kernel(isa, size_of(dtype));
  if (dtype == DType::kFloat16) return widen_halves_kernel(isa);
  return visit_dtype(dtype, []<class T>(T) -> Copy { return convert_block<T, Held<T>>; });
}

Copy store_kernel(Isa isa, DType dtype) {
  if (held_as(dtype) == dtype) return copy_kernel(isa, size_of(dtype));
  if (dtype == DType::kFloat16) return narrow_to_halves_kernel(isa);
  if (dtype == DType::kInt8 || dtype == DType::kUint8) return narrow_to_bytes_kernel(isa);
  return visit_dtype(dtype, []<class T>(T) -> Copy { return convert_block<Held<T>, T>; });
}

Operation cast_operation(DType from, DType to) {
  return visit_held(held_as(from), [&]<class From>(From) {
    return visit_dtype(to, []<class To>(To) -> Operation { return cast<From, To>; });
  });
}

Operation scalar_operation(Fn fn, DType held) {
  using enum Fn;
  if (const Operation known = index_operation<kAdd, kSub, kMul, kMin, kMax, kEqual, kLess, kLessEqual>(fn);
      known && held == DType::kInt64)
    return known;
  return visit_held(held, [&]<class T>(T) -> Operation {
    if (fn == Fn::kSelect) return choose<T>;
    return fn >= Fn::kEqual ? compute<T, float> : compute<T, T>;
  });
}

}  // namespace planish::cpu
