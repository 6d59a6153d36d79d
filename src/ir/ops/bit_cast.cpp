#include "ir/ops/bit_cast.h"

#include <cstring>

namespace planish {

std::string BitCast::attributes() const { return std::string(name_of(dtype)); }

std::vector<TensorType> BitCast::infer(Types inputs) const {
  PLANISH_ASSERT(dtype != DType::kBool);
  if (size_of(inputs[0].dtype) != size_of(dtype))
    fail("cannot read the bits of {} as {}: their widths differ", to_string(inputs[0]), name_of(dtype));
  return {{dtype, inputs[0].shape}};
}

void BitCast::reference(Tensors inputs, Tensors outputs) const {
  std::memcpy(outputs[0].data(), inputs[0].data(), inputs[0].bytes());
}

}  // namespace planish
