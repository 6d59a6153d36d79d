#include "ir/ops/view.h"

namespace planish {

std::string View::attributes() const { return to_string(layout); }

std::vector<TensorType> View::infer(Types inputs) const {
  PLANISH_ASSERT(inputs.size() == 1 && layout.end() <= inputs[0].count());
  return {{inputs[0].dtype, layout.shape}};
}

void View::reference(Tensors inputs, Tensors outputs) const {
  copy_strided(inputs[0].data(), layout, outputs[0].data(), Layout::dense(layout.shape), size_of(inputs[0].dtype()));
}

}  // namespace planish
