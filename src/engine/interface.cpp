#include "engine/interface.h"

namespace planish {
namespace {

void widen(Shape& shape, const Shape& other) {
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (axis >= other.size() || other[axis] != shape[axis]) shape[axis] = -1;
}

Interface declared_interface(const onnx::Model& model, const InputShapes& shapes) {
  Interface interface;
  for (size_t i = 0; i < model.graph.inputs.size(); ++i) {
    const onnx::ValueInfo& input = model.graph.inputs[i];
    interface.inputs.push_back({input.name, input.dtype.value_or(DType::kFloat32), shapes.declared(i)});
  }
  for (const onnx::ValueInfo& output : model.graph.outputs) {
    TensorInfo& info = interface.outputs.emplace_back(TensorInfo{output.name, output.dtype.value_or(DType::kFloat32)});
    for (const onnx::Dimension& dimension : output.shape.value_or(std::vector<onnx::Dimension>()))
      info.shape.push_back(dimension.extent);
  }
  return interface;
}

// Replaces the declared outputs with the real ones, unless they depend on data.
bool lower_outputs(Interface& interface, const InputShapes& shapes, std::span<const TensorType> inputs) {
  const onnx::Stage stage = shapes.first_stage(inputs);
  for (size_t i = 0; stage.last() && i < interface.outputs.size(); ++i) {
    const TensorType& type = stage.graph.outputs()[i]->type;
    interface.outputs[i] = {interface.outputs[i].name, type.dtype, type.shape};
  }
  return stage.last();
}

}  // namespace

// An extent varies if it differs between samples.
Interface find_interface(const onnx::Model& model, const InputShapes& shapes,
                         std::vector<std::vector<TensorType>> samples) {
  const Interface declared = declared_interface(model, shapes);
  Interface interface = declared;
  if (!lower_outputs(interface, shapes, samples[0]) || !shapes.dynamic()) return interface;
  if (std::optional<std::vector<TensorType>> far = shapes.far_from(samples[0])) {
    samples.push_back(*std::move(far));
  } else {
    widen(interface, declared);
  }
  for (const std::vector<TensorType>& sample : std::span(samples).subspan(1)) {
    Interface other = declared;
    lower_outputs(other, shapes, sample);
    widen(interface, other);
  }
  return interface;
}

void widen(Interface& interface, const Interface& other) {
  for (size_t i = 0; i < interface.inputs.size(); ++i) widen(interface.inputs[i].shape, other.inputs[i].shape);
  for (size_t i = 0; i < interface.outputs.size(); ++i) widen(interface.outputs[i].shape, other.outputs[i].shape);
}

Interface interface_of(const Blueprint& blueprint) {
  const auto of_profile = [&](const InputShapes& shapes) {
    try {
      return find_interface(*blueprint.model, shapes, shapes.samples());
    } catch (const Error&) {
      return declared_interface(*blueprint.model, shapes);
    }
  };
  const std::vector<InputShapes> profiles = InputShapes::of_profiles(*blueprint.model, blueprint.options);
  Interface interface = of_profile(profiles[0]);
  for (const InputShapes& shapes : std::span(profiles).subspan(1)) widen(interface, of_profile(shapes));
  return interface;
}

Interface interface_at_opt(const Blueprint& blueprint) {
  const InputShapes shapes = InputShapes::of_profiles(*blueprint.model, blueprint.options)[0];
  const std::vector<TensorType> opt = shapes.samples()[0];
  Interface interface = declared_interface(*blueprint.model, shapes);
  lower_outputs(interface, shapes, opt);
  for (size_t i = 0; i < opt.size(); ++i) interface.inputs[i].shape = opt[i].shape;
  return interface;
}

}  // namespace planish
