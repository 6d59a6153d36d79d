// Indexing, for other families too.
#pragma once

#include "import/onnx/onnx_node.h"
#include "ir/ops/scatter.h"

namespace planish::onnx {

// As numpy.take_along_axis, without broadcasting.
Wire gather_elements(OnnxNode& n, Wire x, Wire indices, int64_t axis);
// `data` is a matrix. `rows` and `updates` may have any shapes that hold a row of updates for each.
Wire scatter_rows(OnnxNode& n, Wire data, Wire rows, Wire updates, Scatter::Kind kind);

}  // namespace planish::onnx
