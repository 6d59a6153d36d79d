#include "view/wording.h"

#include <algorithm>

namespace planish::view {
namespace {

constexpr size_t kMostListed = 256;
constexpr size_t kLongestString = 4096;

template <class T>
std::string listed(const std::vector<T>& items, std::string_view separator = ", ") {
  std::string text;
  for (size_t i = 0; i < std::min(items.size(), kMostListed); ++i)
    text += fmt::format("{}{}", i == 0 ? "" : separator, items[i]);
  return items.size() > kMostListed ? fmt::format("{} and {} more", text, items.size() - kMostListed) : text;
}

std::string with_extents(std::string_view dtype, const std::vector<std::string>& extents) {
  return fmt::format("{} {}", dtype, extents.empty() ? "scalar" : listed(extents, "×"));
}

template <class T>
const T* attribute_of(const onnx::Node& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

struct AttributeText {
  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(float value) const { return fmt::format("{}", value); }
  std::string operator()(const std::string& text) const {
    return text.size() <= kLongestString ? text
                                         : fmt::format("{}… ({} bytes)", text.substr(0, kLongestString), text.size());
  }
  std::string operator()(const Constant& constant) const { return tensor_text({constant.type(), constant}); }
  std::string operator()(const std::shared_ptr<const onnx::Graph>& graph) const {
    return fmt::format("a graph of {} node{}", graph->nodes.size(), graph->nodes.size() == 1 ? "" : "s");
  }
  template <class T>
  std::string operator()(const std::vector<T>& items) const {
    return "[" + listed(items) + "]";
  }
};

}  // namespace

std::string type_text(const TensorFact& fact) {
  if (!fact.type) return "sequence or optional";
  std::vector<std::string> extents;
  for (const int64_t extent : fact.type->shape)
    extents.push_back(fmt::format("{}{}", extents.size() == fact.bounded_axis ? "≤" : "", extent));
  return with_extents(name_of(fact.type->dtype), extents);
}

std::string type_text(const onnx::ValueInfo& declared) {
  const std::string_view dtype = declared.dtype ? name_of(*declared.dtype) : "?";
  if (!declared.shape) return std::string(dtype);
  std::vector<std::string> extents;
  for (const onnx::Dimension& axis : *declared.shape)
    extents.push_back(axis.extent >= 0 ? std::to_string(axis.extent) : axis.symbol.empty() ? "?" : axis.symbol);
  return with_extents(dtype, extents);
}

std::string tensor_text(const TensorFact& fact) {
  if (!fact.constant || fact.constant->type().count() > Constant::kEagerElements) return type_text(fact);
  const Tensor tensor = fact.constant->tensor();
  std::string text;
  if (tensor.dtype() == DType::kFloat64) {
    text = listed(tensor.doubles());
  } else if (is_float(tensor.dtype())) {
    const std::vector<double> wide = tensor.doubles();
    text = listed(std::vector<float>(wide.begin(), wide.end()));
  } else if (const Shape integers = tensor.integers(); tensor.dtype() == DType::kUint64) {
    text = listed(std::vector<uint64_t>(integers.begin(), integers.end()));
  } else {
    text = listed(integers);
  }
  return type_text(fact) + " = " + (tensor.rank() == 0 ? text : "[" + text + "]");
}

std::string attribute_text(const onnx::Attribute& attribute) { return std::visit(AttributeText(), attribute); }

std::string gist_of(const onnx::Node& node) {
  if (const Shape* kernel = attribute_of<Shape>(node, "kernel_shape")) {
    std::string text = listed(*kernel, "×");
    if (const Shape* strides = attribute_of<Shape>(node, "strides"); strides && !strides->empty()) {
      const auto [least, most] = std::ranges::minmax(*strides);
      if (most > 1) text += " /" + (least == most ? std::to_string(most) : listed(*strides, "×"));
    }
    const int64_t* groups = attribute_of<int64_t>(node, "group");
    return groups && *groups > 1 ? fmt::format("{} g{}", text, *groups) : text;
  }
  if (const Shape* order = attribute_of<Shape>(node, "perm")) return listed(*order, ",");
  if (const Shape* axes = attribute_of<Shape>(node, "axes")) return "axes " + listed(*axes, ",");
  if (const int64_t* axis = attribute_of<int64_t>(node, "axis")) return fmt::format("axis {}", *axis);
  const std::string* mode = attribute_of<std::string>(node, "mode");
  return mode ? *mode : "";
}

}  // namespace planish::view
