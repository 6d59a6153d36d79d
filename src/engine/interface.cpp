#include "engine/interface.h"

namespace planish {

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
      for (int axis = 0; axis < info.shape.size(); ++axis)
        if (axis >= type.rank() || type.shape[axis] != info.shape[axis]) info.shape[axis] = -1;
    }
  }
  return interface;
}

Interface interface_of(const Blueprint& blueprint) {
  const InputShapes shapes(*blueprint.model, blueprint.options);
  try {
    const std::vector<TensorType> typical = shapes.typical();
    std::vector<std::vector<TensorType>> samples = shapes.others(typical);
    samples.insert(samples.begin(), typical);
    return find_interface(*blueprint.model, shapes, samples);
  } catch (const Error&) {
    return find_interface(*blueprint.model, shapes, {});
  }
}

}  // namespace planish
