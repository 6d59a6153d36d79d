#include "engine/interface.h"

namespace planish {
namespace {

void widen(Shape& shape, const Shape& other) {
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (axis >= other.size() || other[axis] != shape[axis]) shape[axis] = -1;
}

}  // namespace

Interface find_interface(const onnx::Model& model, const InputShapes& shapes,
                         std::span<const std::vector<TensorType>> samples) {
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
  // An extent varies if it differs between the samples.
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    const onnx::Stage stage = shapes.first_stage(samples[sample]);
    if (!stage.last()) break;
    for (size_t i = 0; i < interface.outputs.size(); ++i) {
      TensorInfo& info = interface.outputs[i];
      const TensorType& type = stage.graph.outputs()[i]->type;
      if (sample == 0) info = {info.name, type.dtype, type.shape};
      widen(info.shape, type.shape);
    }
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
      return find_interface(*blueprint.model, shapes, {});
    }
  };
  const std::vector<InputShapes> profiles = InputShapes::of_profiles(*blueprint.model, blueprint.options);
  Interface interface = of_profile(profiles[0]);
  for (const InputShapes& shapes : std::span(profiles).subspan(1)) widen(interface, of_profile(shapes));
  return interface;
}

Interface interface_at_opt(const Blueprint& blueprint) {
  const InputShapes shapes = InputShapes::of_profiles(*blueprint.model, blueprint.options)[0];
  const std::vector<std::vector<TensorType>> opt = {shapes.samples()[0]};
  Interface interface = find_interface(*blueprint.model, shapes, opt);
  for (size_t i = 0; i < opt[0].size(); ++i) interface.inputs[i].shape = opt[0][i].shape;
  return interface;
}

}  // namespace planish
