#include "ir/ops/scatter.h"

namespace planish {
namespace {

using Kind = Scatter::Kind;

template <class T>
T combine(Kind kind, T old, T update) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (kind) {
    case Kind::kSum: return static_cast<T>(static_cast<Wrapping>(old) + static_cast<Wrapping>(update));
    case Kind::kProduct: return static_cast<T>(static_cast<Wrapping>(old) * static_cast<Wrapping>(update));
    case Kind::kMax: return std::isnan(old) || old > update ? old : update;
    case Kind::kMin: return std::isnan(old) || old < update ? old : update;
    default: return update;
  }
}

template <class T>
void scatter(Kind kind, Tensors inputs, const Tensor& output) {
  const Tensor result({dtype_of<T>(), output.shape()});
  result.assign(inputs[0]);
  const Tensor updates = inputs[2].cast(dtype_of<T>());
  const int64_t width = output.shape()[1];
  T* const data = result.as<T>().data();
  const T* update = updates.as<T>().data();
  for (const int64_t row : inputs[1].as<int64_t>()) {
    if (row < 0 || row >= output.shape()[0]) fail("an index to write at is out of range");
    for (int64_t i = row * width; i < (row + 1) * width; ++i) data[i] = combine(kind, data[i], *update++);
  }
  output.assign(result);
}

}  // namespace

std::string Scatter::attributes() const {
  constexpr std::string_view kKinds[] = {"replace", "sum", "product", "max", "min"};
  return std::string(kKinds[static_cast<int>(kind)]);
}

std::vector<TensorType> Scatter::infer(Types inputs) const {
  const TensorType& data = inputs[0];
  PLANISH_ASSERT(data.rank() == 2 && inputs[1].dtype == DType::kInt64 && inputs[1].rank() == 1);
  PLANISH_ASSERT((inputs[2].shape == Shape{inputs[1].count(), data.shape[1]}));
  if (inputs[2].dtype != data.dtype)
    fail("cannot write {} updates into {} data", name_of(inputs[2].dtype), name_of(data.dtype));
  return {data};
}

void Scatter::reference(Tensors inputs, Tensors outputs) const {
  const DType dtype = inputs[0].dtype();
  const auto run = is_float(dtype) ? scatter<double> : is_signed_integer(dtype) ? scatter<int64_t> : scatter<uint64_t>;
  run(kind, inputs, outputs[0]);
}

}  // namespace planish
