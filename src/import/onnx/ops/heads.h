// The outputs of each family of detectors, as one table of boxes.
#pragma once

#include "import/onnx/onnx_node.h"
#include "import/onnx/pipeline.h"
#include "ir/box_table.h"

namespace planish::onnx {

struct HeadOutputs {
  OnnxNode& node;
  const Tail& tail;
  Wires outputs;  // As float32, without prototypes.
  int64_t batch;
  Sides frame;
};

struct DecodedHead {
  Wire values;
  BoxTable table;
  bool is_final = false;    // It needs no NMS.
  bool normalised = false;  // Coordinates run from 0 to 1 across the frame.
};

DecodedHead decode_head(const HeadOutputs& head);

}  // namespace planish::onnx
