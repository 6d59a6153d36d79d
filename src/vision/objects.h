// From the tensors of a detector's tail to the objects of one picture.
#pragma once

#include "import/onnx/pipeline.h"
#include "vision/detection.h"

namespace planish::vision {

// Of picture number `item`, which lies in `frame` as `fitting` says. Its rows are in the frame's pixels, unless
// `mapped`. An object that is not finite is left out, and as in ultralytics one whose mask is empty.
std::vector<Detection> objects_in(Tensors outputs, const onnx::Tail& tail, int64_t item, const Fitting& fitting,
                                  Sides frame, bool mapped);

}  // namespace planish::vision
