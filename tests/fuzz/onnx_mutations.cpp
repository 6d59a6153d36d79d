// A model is read, changed as a structure, and written again.
#include <algorithm>
#include <utility>

#include "base/generate.h"
#include "fuzz/mutations.h"
#include "import/onnx/reader.h"
#include "import/onnx/writer.h"

namespace planish::fuzz {
namespace {

constexpr int64_t kMostElements = 512;  // Of a tensor that is made anew.

class Mutator {
 public:
  Mutator(Dice& dice, const onnx::Graph& donor) : dice_(dice), donor_(donor) {}

  void change(onnx::Graph& graph) {
    if (graph.nodes.empty() || donor_.nodes.empty() || graph.outputs.empty()) return;
    onnx::Node& node = dice_.pick(graph.nodes);
    const onnx::Node& model = dice_.pick(donor_.nodes);
    switch (dice_.below(16)) {
      case 0: std::tie(node.op_type, node.domain) = std::tie(model.op_type, model.domain); break;
      case 1: return rewire(node.inputs, graph);
      case 2: return change_outputs(node, graph);
      case 3: return append(model, graph);
      case 4:
        if (!model.attributes.empty()) node.attributes.insert(dice_.pick(model.attributes));
        break;
      case 5:
        if (!node.attributes.empty()) node.attributes.erase(std::string(dice_.pick(node.attributes).first));
        break;
      case 6: return fix_or_free(graph);
      case 7: return resize_everywhere(graph);
      case 8:
      case 9:
        if (!graph.inputs.empty()) change(dice_.pick(graph.inputs));
        break;
      case 10:
      case 11:
      case 12:
        if (!graph.initializers.empty()) change(dice_.pick(graph.initializers).second);
        break;
      default:
        if (!node.attributes.empty())
          std::visit([&](auto& value) { change(value); }, dice_.pick(node.attributes).second);
    }
  }

 private:
  void change(int64_t& value) { value = dice_.integer(value); }
  void change(float& value) { value = static_cast<float>(dice_.real(value)); }
  void change(onnx::Dimension& axis) { change(axis.extent); }

  void change(std::string& text) {
    text.clear();
    for (const auto& attribute : dice_.pick(donor_.nodes).attributes)
      if (const auto* other = std::get_if<std::string>(&attribute.second); other && dice_.one_in(2)) text = *other;
  }

  void change(std::shared_ptr<const onnx::Graph>& graph) {
    onnx::Graph copy = *graph;
    change(copy);
    graph = std::make_shared<const onnx::Graph>(std::move(copy));
  }

  template <class T>
  void change(std::vector<T>& list) {
    if (list.empty() || dice_.one_in(8)) {
      list.push_back(list.empty() ? T() : T(list.back()));
    } else if (dice_.one_in(7)) {
      list.resize(dice_.below(list.size()));
    } else if (dice_.one_in(6)) {
      change(list[0]);
      std::ranges::fill(list, T(list[0]));
    } else {
      change(dice_.pick(list));
    }
  }

  void change(onnx::ValueInfo& input) {
    if (!input.shape || dice_.one_in(5))
      input.dtype = dice_.pick(kAllDTypes);
    else
      change(*input.shape);
  }

  void change(Constant& constant) {
    TensorType type = constant.type();
    if (type.count() > kMostElements) return;
    if (dice_.one_in(4)) {
      if (dice_.one_in(3))
        type.dtype = dice_.pick(kAllDTypes);
      else
        change(type.shape);
      if (type.count() > kMostElements) return;
      std::vector<double> values = constant.tensor().doubles();
      values.resize(type.count(), 1);
      constant = Constant(Tensor::from_doubles(type, values));
    } else if (type.count() > 0 && is_float(type.dtype)) {
      std::vector<double> values = constant.tensor().doubles();
      double& value = dice_.pick(values);
      value = dice_.real(value);
      constant = Constant(Tensor::from_doubles(type, values));
    } else if (type.count() > 0) {
      Shape values = constant.tensor().integers();
      change(dice_.pick(values));
      constant = Constant(Tensor::from_integers(type, values));
    }
  }

  // Shapes that must agree go on agreeing.
  void resize_everywhere(onnx::Graph& graph) {
    Shape extents;
    for (const onnx::ValueInfo& input : graph.inputs)
      for (const onnx::Dimension& axis : input.shape.value_or(std::vector<onnx::Dimension>()))
        extents.push_back(axis.extent);
    if (extents.empty()) return;
    const int64_t from = dice_.pick(extents);
    const int64_t to = dice_.integer(from);
    for (onnx::ValueInfo& input : graph.inputs)
      for (size_t i = 0; input.shape && i < input.shape->size(); ++i)
        if ((*input.shape)[i].extent == from) (*input.shape)[i].extent = to;
  }

  // An input becomes a constant, or a constant an input.
  void fix_or_free(onnx::Graph& graph) {
    if (!graph.inputs.empty() && dice_.one_in(2)) {
      const onnx::ValueInfo& input = dice_.pick(graph.inputs);
      TensorType type{input.dtype.value_or(DType::kFloat32)};
      for (const onnx::Dimension& axis : input.shape.value_or(std::vector<onnx::Dimension>()))
        type.shape.push_back(std::max<int64_t>(axis.extent, 0));
      if (type.count() <= kMostElements) graph.initializers.emplace_back(input.name, Constant(generate_input(type)));
    } else if (!graph.initializers.empty()) {
      std::swap(dice_.pick(graph.initializers), graph.initializers.back());
      const auto& [name, constant] = graph.initializers.back();
      std::vector<onnx::Dimension> shape;
      for (const int64_t extent : constant.type().shape) shape.push_back({extent});
      graph.inputs.push_back({name, constant.type().dtype, shape});
      graph.initializers.pop_back();
    }
  }

  std::string some_tensor(const onnx::Graph& graph) {
    std::vector<std::string> names = {""};
    for (const onnx::ValueInfo& input : graph.inputs) names.push_back(input.name);
    for (const auto& initializer : graph.initializers) names.push_back(initializer.first);
    for (const onnx::Node& node : graph.nodes) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
    return dice_.pick(names);
  }

  std::string new_name() { return fmt::format("v{}", dice_.below(1 << 20)); }

  void rewire(std::vector<std::string>& inputs, const onnx::Graph& graph) {
    if (inputs.empty() || dice_.one_in(4))
      inputs.push_back(some_tensor(graph));
    else if (dice_.one_in(4))
      inputs.pop_back();
    else
      dice_.pick(inputs) = some_tensor(graph);
  }

  void change_outputs(onnx::Node& node, onnx::Graph& graph) {
    if (node.outputs.empty() || dice_.one_in(2)) {
      graph.outputs.push_back({node.outputs.emplace_back(new_name())});
    } else if (dice_.one_in(2)) {
      graph.outputs.push_back({some_tensor(graph)});
    } else {
      const std::string gone = std::exchange(dice_.pick(node.outputs), "");
      std::erase_if(graph.outputs, [&](const onnx::ValueInfo& output) { return output.name == gone; });
    }
  }

  // A node of the donor's, with its constants, behind an output of this graph.
  void append(onnx::Node node, onnx::Graph& graph) {
    onnx::ValueInfo& output = dice_.pick(graph.outputs);
    for (std::string& input : node.inputs) {
      const auto is_it = [&](const auto& initializer) { return initializer.first == input; };
      if (const auto found = std::ranges::find_if(donor_.initializers, is_it); found != donor_.initializers.end())
        input = graph.initializers.emplace_back(new_name(), found->second).first;
      else if (!input.empty())
        input = &input == node.inputs.data() ? output.name : some_tensor(graph);
    }
    for (std::string& name : node.outputs) output = {name = new_name()};
    graph.nodes.push_back(std::move(node));
  }

  Dice& dice_;
  const onnx::Graph& donor_;
};

}  // namespace

std::optional<std::string> mutate_model(std::string_view input, std::string_view other, Dice& dice) {
  constexpr int kOpsets = 26;
  try {
    onnx::Model model = onnx::read_model(Bytes(std::string(input)), "input");
    const onnx::Model donor = other == input ? model : onnx::read_model(Bytes(std::string(other)), "other");
    if (dice.one_in(20)) model.opsets[""] = static_cast<int64_t>(dice.below(kOpsets));
    model.opsets.insert(donor.opsets.begin(), donor.opsets.end());
    do Mutator(dice, donor.graph).change(model.graph);
    while (dice.one_in(2));
    return onnx::write_model(model);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace planish::fuzz
