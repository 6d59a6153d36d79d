#include "ir/ops/pool.h"

#include <cmath>

namespace planish {

std::string Pool::attributes() const {
  return fmt::format("{} {}{}", kind == Kind::kMax ? "max" : "mean", to_string(window),
                     count_padding ? " counting padding" : "");
}

std::vector<TensorType> Pool::infer(Types inputs) const {
  const TensorType& x = inputs[0];
  if (x.rank() < 3) fail("cannot pool {}: it needs a batch, channels and at least one more axis", to_string(x));
  return {{x.dtype, window.output_shape(x.shape, x.shape[1])}};
}

void Pool::reference(Tensors inputs, Tensors outputs) const {
  const std::vector<double> x = inputs[0].doubles();
  const Shape& from = inputs[0].shape();
  const Shape& to = outputs[0].shape();
  std::vector<double> y;
  Shape index(to.size(), 0);
  Shape tap(window.rank(), 0);
  do {
    double result = kind == Kind::kMax ? -INFINITY : 0;
    int64_t counted = 0;
    do {
      int64_t position = index[0] * from[1] + index[1];
      bool inside = true;
      bool padded = true;
      for (int axis = 0; axis < window.rank(); ++axis) {
        const int64_t at =
            index[axis + 2] * window.strides[axis] - window.pads_before[axis] + tap[axis] * window.dilations[axis];
        inside = inside && at >= 0 && at < from[axis + 2];
        padded = padded && at < from[axis + 2] + window.pads_after[axis];
        if (inside) position = position * from[axis + 2] + at;
      }
      if (count_padding ? padded : inside) ++counted;
      if (inside) result = kind == Kind::kMax ? std::fmax(result, x[position]) : result + x[position];
    } while (next_index(tap, window.kernel));
    y.push_back(kind == Kind::kMax ? result : result / static_cast<double>(counted));
  } while (next_index(index, to));
  outputs[0].assign(y);
}

}  // namespace planish
