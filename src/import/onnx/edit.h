// Changes to a model at the level of ONNX.
#pragma once

#include "import/onnx/model.h"

namespace planish::onnx {

// A floating-point input x is to be given as q, of another type: x = (q - mean) * scale.
struct InputConversion {
  DType dtype = DType::kUint8;
  // None, one number, or one a channel. The channels are axis 1 if that has as many, else the last axis.
  std::vector<double> mean;
  std::vector<double> scale;
};

// Puts the conversion in front of input number `index`, which keeps its name.
void convert_input(Model& model, size_t index, const InputConversion& conversion);

}  // namespace planish::onnx
