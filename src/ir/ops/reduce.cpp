#include "ir/ops/reduce.h"

#include <algorithm>
#include <numeric>

#include "ir/layout.h"

namespace planish {
namespace {

using Kind = Reduce::Kind;

// The result for no elements of type `dtype`.
template <class T>
T neutral(Kind kind, DType dtype) {
  if (kind != Kind::kMax && kind != Kind::kMin) return kind == Kind::kProduct ? 1 : 0;
  return visit_dtype(dtype, [&]<class Element>(Element) {
    if constexpr (std::is_integral_v<Element>)
      return convert<T>(kind == Kind::kMax ? std::numeric_limits<Element>::min() : std::numeric_limits<Element>::max());
    return convert<T>(kind == Kind::kMax ? -INFINITY : INFINITY);
  });
}

template <class T>
T combine(Kind kind, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (kind == Kind::kMax) return std::isnan(a) || a > b ? a : b;
  if (kind == Kind::kMin) return std::isnan(a) || a < b ? a : b;
  const auto x = static_cast<Wrapping>(a);
  const auto y = static_cast<Wrapping>(b);
  return static_cast<T>(kind == Kind::kProduct ? x * y : x + y);
}

template <class T>
void reduce(Kind kind, const Tensor& input, const Tensor& output) {
  const Tensor x = input.cast(dtype_of<T>());
  const Tensor y({dtype_of<T>(), output.shape()});
  const std::span<T> results = y.as<T>();
  std::fill(results.begin(), results.end(), neutral<T>(kind, input.dtype()));
  const Strides strides = Layout::dense(y.shape()).broadcast_to(x.shape()).strides;
  Shape index(x.rank(), 0);
  for (const T element : x.as<T>()) {
    T& result = results[std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0})];
    result = combine(kind, result, element);
    next_index(index, x.shape());
  }
  const int64_t terms = x.count() / y.count();
  if (kind == Kind::kMean && (terms > 0 || !std::is_integral_v<T>))
    for (T& result : results) result /= static_cast<T>(terms);
  output.assign(y);
}

}  // namespace

std::string Reduce::attributes() const {
  constexpr std::string_view kKinds[] = {"sum", "mean", "max", "min", "product"};
  return fmt::format("{} over {}", kKinds[static_cast<int>(kind)], to_string(Shape(axes.begin(), axes.end())));
}

std::vector<TensorType> Reduce::infer(Types inputs) const {
  TensorType result = inputs[0];
  for (const int axis : axes) result.shape.at(axis) = 1;
  return {result};
}

void Reduce::reference(Tensors inputs, Tensors outputs) const {
  const DType dtype = inputs[0].dtype();
  const auto run = is_float(dtype) ? reduce<double> : is_signed_integer(dtype) ? reduce<int64_t> : reduce<uint64_t>;
  run(kind, inputs[0], outputs[0]);
}

}  // namespace planish
