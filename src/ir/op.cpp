#include "ir/op.h"

namespace planish {

std::vector<Tensor> Op::evaluate(Tensors inputs) const {
  std::vector<TensorType> types;
  for (const Tensor& input : inputs) types.push_back(input.type());
  std::vector<Tensor> outputs;
  bool empty = true;
  for (TensorType& type : infer(types)) {
    empty = empty && type.count() == 0;
    outputs.emplace_back(std::move(type));
  }
  if (!empty) held_->reference(inputs, outputs);
  return outputs;
}

}  // namespace planish
