#include "import/onnx/diagnosis.h"

#include <algorithm>

namespace planish::onnx {
namespace {

constexpr size_t kMostInputsListed = 8;
constexpr int64_t kMostValuesListed = 8;

constexpr std::string_view kExportAgain =
    "export the model again at this size, or with dynamic axes (YOLOv5 and YOLOv7: --dynamic; ultralytics: "
    "dynamic=True)";

bool is_stored(const Variable& input) { return input.value->constant && input.root < 0; }

std::string describe(const Variable& input, const Lowering::State& state) {
  std::string text = fmt::format("\n  \"{}\" is {}", input.name, to_string(input.value->type));
  const std::optional<Constant>& constant = input.value->constant;
  if (constant && !is_float(input.value->dtype()) && input.value->count() <= kMostValuesListed)
    text += " = " + to_string(constant->tensor().integers());
  if (is_stored(input)) return text + ", a constant in the model";
  if (input.root < 0) return text;
  if (!input.producer) return text + ", an input of the model";
  return text + fmt::format(", from node \"{}\" ({}), which depends on the input \"{}\" {}", input.producer->name,
                            input.producer->op_type, state.model->graph.inputs[input.root].name,
                            to_string(state.inputs->at(input.root).type.shape));
}

bool broadcasts(const Shape& a, const Shape& b) {
  return std::equal(a.rbegin(), a.rbegin() + std::min(std::ssize(a), std::ssize(b)), b.rbegin(),
                    [](int64_t x, int64_t y) { return x == y || x == 1 || y == 1; });
}

// The same elements in the same order, on other axes, so that they broadcast against `target`.
std::optional<Shape> realigned(const Shape& shape, const Shape& target) {
  Shape result(target.size(), 1);
  auto place = target.rbegin();
  for (auto extent = shape.rbegin(); extent != shape.rend(); ++extent) {
    if (*extent == 1) continue;
    place = std::find(place, target.rend(), *extent);
    if (place == target.rend()) return std::nullopt;
    result[target.rend() - ++place] = *extent;
  }
  return result;
}

std::string advise_on_operands(const Variable& constant, const Variable& other) {
  const Shape& shape = constant.value->shape();
  if (broadcasts(shape, other.value->shape())) return "";
  if (const std::optional<Shape> better = realigned(shape, other.value->shape()))
    return fmt::format(
        "\n  The constant \"{}\" would fit as {}: reshape it, or export the model again with a newer exporter. "
        "PyTorch 1.10 is known to write YOLOv7's anchor_grid this way.",
        constant.name, to_string(*better));
  return fmt::format("\n  The constant \"{}\" may be a grid or a table made for another input size. If so, {}.",
                     constant.name, kExportAgain);
}

std::string advise(const Node& node, std::span<const Variable> inputs) {
  if (inputs.size() != 2 || is_stored(inputs[0]) == is_stored(inputs[1])) return "";
  constexpr std::string_view kElementwise[] = {"Add", "Sub", "Mul", "Div", "Pow", "Min", "Max"};
  if (std::find(std::begin(kElementwise), std::end(kElementwise), node.op_type) != std::end(kElementwise))
    return is_stored(inputs[0]) ? advise_on_operands(inputs[0], inputs[1]) : advise_on_operands(inputs[1], inputs[0]);
  if (is_stored(inputs[1]) && (node.op_type == "Reshape" || node.op_type == "Expand"))
    return fmt::format(
        "\n  That shape was fixed when the model was exported: use the input size it was made for, or {}.",
        kExportAgain);
  return "";
}

}  // namespace

std::string diagnose(const Node& node, std::span<const Variable> inputs, const Lowering::State& state) {
  std::string text;
  for (const Variable& input : inputs.first(std::min(inputs.size(), kMostInputsListed))) text += describe(input, state);
  return text + advise(node, inputs);
}

}  // namespace planish::onnx
