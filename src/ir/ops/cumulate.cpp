#include "ir/ops/cumulate.h"

namespace planish {
namespace {

// T is double, or uint64_t, which wraps as every integer type does.
template <class T>
void cumulate(const Cumulate& op, const Tensor& input, const Tensor& output) {
  const Tensor wide({dtype_of<T>(), input.shape()});
  wide.assign(input);
  const std::span<T> x = wide.as<T>();
  const int64_t stride = dense_strides(input.shape())[op.axis];
  const int64_t extent = input.shape()[op.axis];
  for (int64_t i = 0; i < x.size(); ++i)
    if (i / stride % extent > 0) x[i] = op.product ? x[i] * x[i - stride] : x[i] + x[i - stride];
  output.assign(wide);
}

}  // namespace

std::string Cumulate::attributes() const { return fmt::format("{} along {}", product ? "product" : "sum", axis); }

std::vector<TensorType> Cumulate::infer(Types inputs) const { return {inputs[0]}; }

void Cumulate::reference(Tensors inputs, Tensors outputs) const {
  (is_float(inputs[0].dtype()) ? cumulate<double> : cumulate<uint64_t>)(*this, inputs[0], outputs[0]);
}

}  // namespace planish
