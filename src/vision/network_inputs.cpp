#include "vision/network_inputs.h"

#include "engine/context.h"
#include "import/onnx/lower.h"

namespace planish::vision {

std::vector<Tensor> network_inputs(const Recipe& recipe, const Image& picture) {
  onnx::Front front = recipe.input.front;
  front.format = PixelFormat::kRgb;
  onnx::Model model;
  model.graph = {.inputs = recipe.network.graph.inputs, .outputs = recipe.network.graph.inputs};
  onnx::add_front(model, front, {{"frames", DType::kUint8}});
  const TensorType type{DType::kUint8, {recipe.input.least_batch, picture.height(), picture.width(), Image::kChannels}};
  const std::vector items(type.shape[0], std::as_bytes(std::span(picture.pixel(0, 0), type.count() / type.shape[0])));
  return onnx::interpret(model, std::array{tensor_of_items(type, items)});
}

}  // namespace planish::vision
