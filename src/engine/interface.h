// Works out a model's outputs; what it declares about them is only a hint.
#pragma once

#include "engine/engine.h"
#include "engine/input_shapes.h"

namespace planish {

// From lowering the model at InputShapes::samples(). Where shapes depend on data, the outputs are as declared.
Interface find_interface(const onnx::Model& model, const InputShapes& shapes,
                         std::vector<std::vector<TensorType>> samples);

// Makes `interface` hold for both.
void widen(Interface& interface, const Interface& other);

}  // namespace planish
