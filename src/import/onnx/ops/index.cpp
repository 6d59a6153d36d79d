// Ops that read or write at indices.
#include "import/onnx/onnx_node.h"
#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

constexpr int64_t kMostCheckedIndices = 1 << 16;

void gather(OnnxNode& n) {
  const Wire x = n.input(0);
  const Wire indices = n.input(1);
  const int axis = x.axis(n.integer("axis", 0));
  if (indices.is_constant() && indices.count() <= kMostCheckedIndices && !is_float(indices.dtype())) {
    const Shape values = n.known_ints(1);
    for (const int64_t index : values)
      if (index < -x.extent(axis) || index >= x.extent(axis))
        fail("the index {} is out of range for axis {} of {}", index, axis, to_string(x.type()));
    if (values.size() == 1) {
      const Shape shape = joined(joined(x.extents(0, axis), indices.shape()), x.extents(axis + 1, x.rank()));
      return n.set(x.pick(axis, values[0]).reshape(shape));
    }
  }
  n.set(x.gather(axis, indices));
}

}  // namespace

Operators index_operators() {
  return {
      {"Gather", {gather}},
  };
}

}  // namespace planish::onnx
