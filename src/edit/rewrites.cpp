#include "edit/rewrites.h"

#include <algorithm>

#include "import/onnx/wire.h"

namespace planish::edit {
namespace {

using Rewritten = std::optional<Node>;

constexpr std::string_view kReshapes = "Flatten Reshape Squeeze Unsqueeze";
constexpr int64_t kFirstModernOpset = 7;  // Before it, ops broadcast and took their operands in other ways.

Node as(Node node, std::string op, Names inputs, Attributes attributes = {}) {
  node.op_type = std::move(op);
  node.inputs = std::move(inputs);
  node.attributes = std::move(attributes);
  return node;
}

Node same_as(const Node& node, const std::string& tensor) { return as(node, "Identity", {tensor}); }

// `source`, now giving the result of `node`.
Node in_place_of(const Node& node, Node source) {
  source.outputs = node.outputs;
  return source;
}

bool is_all(const Fact& fact, double number) {
  if (!fact.value || fact.value->type().count() > Constant::kEagerElements) return false;
  return std::ranges::all_of(fact.value->tensor().doubles(), [&](double x) { return x == number && !std::signbit(x); });
}

bool keeps_shape(const Facts& facts, const Node& node, size_t input) {
  const Fact& result = facts[node.outputs[0]];
  return result.shape && result.shape == facts.input(node, input).shape;
}

// x * 1, x / 1, x - 0, and for integers x + 0 -> x. Adding 0 changes a float's -0.
Rewritten drop_neutral(Site& site, const Node& node) {
  const Facts& facts = site.facts();
  const bool scales = is_among(node.op_type, "Mul Div");
  if (node.op_type == "Add" && is_float(facts[node.outputs[0]].dtype.value_or(DType::kFloat32))) return {};
  for (size_t kept = 0; kept < (is_among(node.op_type, "Add Mul") ? 2 : 1); ++kept)
    if (is_all(facts.input(node, 1 - kept), scales ? 1 : 0) && keeps_shape(facts, node, kept))
      return same_as(node, node.inputs[kept]);
  return {};
}

// A view of all of x, in its order -> x
Rewritten drop_whole_view(Site& site, const Node& node) {
  const Facts& facts = site.facts();
  const auto all_are = [](const std::optional<Shape>& list, int64_t number) {
    return list && std::ranges::count(*list, number) == std::ssize(*list);
  };
  if (node.op_type == "Slice" && !all_are(facts.list(node, "", 4), 1)) return {};
  if (node.op_type == "Pad" && !all_are(facts.list(node, "pads", 1), 0)) return {};
  const bool whole = node.op_type == "Concat" ? node.inputs.size() == 1
                                              : is_among(node.op_type, "Pad Split") || keeps_shape(facts, node, 0);
  return whole ? Rewritten(same_as(node, node.inputs[0])) : std::nullopt;
}

Rewritten drop_dropout(Site& site, const Node& node) {
  if (node.inputs.size() > 2 && !node.inputs[2].empty() && !is_all(site.facts().input(node, 2), 0)) return {};
  return same_as(node, node.inputs[0]);
}

bool holds_exactly(DType wide, DType narrow) {
  if (narrow == DType::kBool || wide == narrow) return true;
  if (size_of(wide) <= size_of(narrow)) return false;
  return is_float(wide) || (!is_float(narrow) && (is_signed_integer(wide) || !is_signed_integer(narrow)));
}

// cast(x, its own type) -> x;  cast(cast(x, a type that holds it), t) -> cast(x, t)
Rewritten merge_casts(Site& site, const Node& node) {
  const std::optional<DType> from = site.facts().input(node, 0).dtype, to = site.facts()[node.outputs[0]].dtype;
  if (!from || !to) return {};
  if (from == to) return same_as(node, node.inputs[0]);
  const Node* inner = site.producer(node.inputs[0], "Cast");
  const std::optional<DType> first = inner ? site.facts().input(*inner, 0).dtype : std::nullopt;
  if (!first || !holds_exactly(*from, *first)) return {};
  return as(node, "Cast", inner->inputs, node.attributes);
}

// transpose(transpose(x, p), q) -> transpose(x, p then q), and no transpose in order
Rewritten merge_transposes(Site& site, const Node& node) {
  const auto order_of = [&](const Node& transpose) {
    const Shape axes = onnx::axis_range(0, std::max(site.facts().input(transpose, 0).rank(), 0));
    return attribute_or(transpose, "perm", Shape(axes.rbegin(), axes.rend()));
  };
  Shape order = order_of(node);
  if (order.empty()) return {};
  if (std::ranges::is_sorted(order)) return same_as(node, node.inputs[0]);
  const Node* inner = site.producer(node.inputs[0], "Transpose");
  if (!inner) return {};
  const Shape first = order_of(*inner);
  for (int64_t& axis : order) axis = first.at(axis);
  return as(node, "Transpose", inner->inputs, {{"perm", order}});
}

// The constant with which Reshape gives `to` from `from` at any extents: 0 copies one, and -1 is what remains, which
// is undefined beside an extent that is 0.
std::optional<Shape> reshape_target(const Extents& from, const Extents& to) {
  Shape target;
  for (size_t i = 0; i < to.size(); ++i) {
    if (to[i] == Extent{0}) return std::nullopt;
    target.push_back(to[i].known() ? to[i].number : i < from.size() && from[i] == to[i] ? 0 : -1);
  }
  const int64_t open = std::ranges::count(target, -1);
  return open == 0 || (open == 1 && std::ranges::count(target, 0) == 0) ? std::optional(target) : std::nullopt;
}

// reshape(reshape(x, s), t) -> reshape(x, t), for Squeeze and its like too
Rewritten merge_reshapes(Site& site, const Node& node) {
  const Facts& facts = site.facts();
  const Node* inner = site.producer(node.inputs[0], kReshapes);
  const std::optional<Extents>& shape = facts[node.outputs[0]].shape;
  if (!inner || !shape) return {};
  const std::string& source = inner->inputs.at(0);
  if (facts[source].shape == shape) return same_as(node, source);
  const std::optional<Shape> target = reshape_target(facts[source].shape.value_or(Extents()), *shape);
  if (!target || !site.has_one_reader(node.inputs[0])) return {};
  return as(node, "Reshape", {source, site.add_constant(node.outputs[0] + "/shape", integers(*target))});
}

// reshape(x, [x.shape[0], -1, 4]) -> reshape(x, [0, -1, 4])
Rewritten fix_reshape_target(Site& site, const Node& node) {
  const Fact& given = site.facts().input(node, 1);
  if (given.value || !given.elements) return {};
  const Extents from = site.facts().input(node, 0).shape.value_or(Extents());
  const bool zero_copies = integer_or(node, "allowzero", 0) == 0;
  Shape target;
  for (const Extent element : *given.elements) {
    const bool copied = target.size() < from.size() && from[target.size()] == element;
    if (!copied && (!element.known() || (element.number == 0 && !zero_copies))) return {};
    target.push_back(element.number);
  }
  return as(node, "Reshape", {node.inputs[0], site.add_constant(node.inputs[1], integers(target))});
}

// conv(pad(x, zeros around the picture)) -> conv(x, more padding)
Rewritten fold_padding(Site& site, const Node& node) {
  const Facts& facts = site.facts();
  const Node* pad = site.producer(node.inputs[0], "Pad");
  if (!pad || pad->inputs.size() > 3 || attribute_or<std::string>(*pad, "mode", "constant") != "constant" ||
      attribute_or(*pad, "value", 0.0F) != 0 || attribute_or<std::string>(node, "auto_pad", "NOTSET") != "NOTSET")
    return {};
  if (pad->inputs.size() == 3 && !pad->inputs[2].empty() && !is_all(facts.input(*pad, 2), 0)) return {};
  const Shape more = facts.list(*pad, "pads", 1).value_or(Shape());
  const size_t rank = more.size() / 2;
  if (rank < 3 || std::ranges::min(more) < 0 || std::ranges::max(more) > INT32_MAX) return {};
  if (more[0] + more[1] + more[rank] + more[rank + 1] != 0) return {};
  Shape pads = attribute_or(node, "pads", Shape(2 * (rank - 2)));
  for (size_t i = 0; i < 2 * (rank - 2); ++i) pads.at(i) += more[i + (i < rank - 2 ? 2 : 4)];
  Node conv = node;
  conv.inputs[0] = pad->inputs[0];
  conv.attributes["pads"] = pads;
  return conv;
}

// A layer with constant weights, which nothing else reads.
struct Layer {
  const Node* node = nullptr;
  Constant weight;
  int64_t channels = 0;
  int rank = 0;  // Of its result.

  int64_t channel_of(int64_t element) const {
    const TensorType& type = weight.type();
    if (node->op_type == "Gemm" && integer_or(*node, "transB", 0) == 0) return element % channels;
    const int64_t row = type.count() / type.shape[0];
    if (node->op_type != "ConvTranspose") return element / row;
    const int64_t group = element / row / (type.shape[0] / integer_or(*node, "group", 1));
    return group * type.shape[1] + element % row / (row / type.shape[1]);
  }
};

std::optional<Layer> layer_before(Site& site, const std::string& tensor) {
  const Node* node = site.producer(tensor, "Conv ConvTranspose Gemm");
  if (!node || !site.has_one_reader(tensor)) return {};
  const std::optional<Constant>& weight = site.facts().input(*node, 1).value;
  if (!weight || !is_float(weight->type().dtype) || weight->type().rank() < 2 || weight->type().count() == 0) return {};
  const Shape& shape = weight->type().shape;
  const int64_t groups = integer_or(*node, "group", 1);
  if (groups < 1 || shape[0] % groups != 0 || attribute_or(*node, "beta", 1.0F) != 1) return {};
  const int64_t channels = node->op_type == "ConvTranspose" ? shape[1] * groups
                           : node->op_type == "Gemm"        ? shape[integer_or(*node, "transB", 0) == 0]
                                                            : shape[0];
  return Layer{node, *weight, channels, weight->type().rank()};
}

// Of a constant with one number for each channel.
std::optional<std::vector<double>> by_channel(const Fact& fact, const Layer& layer) {
  if (!fact.value || fact.value->type().shape != Shape{layer.channels}) return {};
  return fact.value->tensor().doubles();
}

// layer(x, w, b) * scale + shift -> layer(x, w * scale, b * scale + shift). An empty scale is 1.
Rewritten fold_affine(Site& site, const Node& node, const Layer& layer, const std::vector<double>& scale,
                      std::vector<double> shift) {
  Node folded = in_place_of(node, *layer.node);
  folded.inputs.resize(3);
  if (!folded.inputs[2].empty()) {
    const auto bias = by_channel(site.facts()[folded.inputs[2]], layer);
    if (!bias) return {};
    for (size_t c = 0; c < shift.size(); ++c) shift[c] += (*bias)[c] * (scale.empty() ? 1 : scale[c]);
  }
  std::vector<std::pair<size_t, Tensor>> changed = {
      {2, Tensor::from_doubles({layer.weight.type().dtype, {layer.channels}}, shift)}};
  if (!scale.empty()) {
    if (!site.has_one_reader(folded.inputs[1])) return {};  // The file would hold the weight twice.
    std::vector<double> weights = layer.weight.tensor().doubles();
    for (int64_t i = 0; i < std::ssize(weights); ++i) weights[i] *= scale[layer.channel_of(i)];
    changed.emplace_back(1, Tensor::from_doubles(layer.weight.type(), weights));
  }
  for (const auto& change : changed)
    if (!std::ranges::all_of(change.second.doubles(), [](double x) { return std::isfinite(x); })) return {};
  if (folded.inputs[2].empty()) folded.inputs[2] = folded.inputs[1] + "/bias";
  for (const auto& [input, tensor] : changed)
    folded.inputs[input] = site.add_constant(folded.inputs[input], Constant(tensor));
  return folded;
}

Rewritten fold_batch_norm(Site& site, const Node& node) {
  const std::optional<Layer> layer = layer_before(site, node.inputs[0]);
  if (!layer || integer_or(node, "training_mode", 0) != 0) return {};
  const auto operand = [&](size_t index) { return by_channel(site.facts().input(node, index), *layer); };
  auto scale = operand(1), shift = operand(2);
  const auto mean = operand(3), variance = operand(4);
  if (!scale || !shift || !mean || !variance) return {};
  for (int64_t c = 0; c < layer->channels; ++c) {
    (*scale)[c] /= std::sqrt((*variance)[c] + attribute_or(node, "epsilon", 1e-5F));
    (*shift)[c] -= (*mean)[c] * (*scale)[c];
  }
  return fold_affine(site, node, *layer, *scale, *shift);
}

Rewritten fold_scale_or_shift(Site& site, const Node& node) {
  for (size_t side = 0; side < 2; ++side) {
    const std::optional<Constant>& other = site.facts().input(node, 1 - side).value;
    const std::optional<Layer> layer = other ? layer_before(site, node.inputs.at(side)) : std::nullopt;
    if (!layer) continue;
    const TensorType& type = other->type();
    const int axis = type.rank() - layer->rank + 1;  // Of the channels, in the constant.
    const bool along_channels = axis >= 0 && type.count() == layer->channels && type.shape.at(axis) == type.count();
    if (axis > 1 || (type.count() != 1 && !along_channels)) continue;
    std::vector<double> numbers = other->tensor().doubles();
    numbers.resize(layer->channels, numbers[0]);
    if (node.op_type == "Add") return fold_affine(site, node, *layer, {}, numbers);
    return fold_affine(site, node, *layer, numbers, std::vector<double>(layer->channels));
  }
  return {};
}

// matmul(a, b) + bias -> gemm(a, b, bias), for matrices
Rewritten make_gemm(Site& site, const Node& node) {
  const Facts& facts = site.facts();
  for (size_t side = 0; side < 2; ++side) {
    const Node* product = site.producer(node.inputs.at(side), "MatMul");
    const Fact& bias = facts.input(node, 1 - side);
    if (!product || !site.has_one_reader(node.inputs[side]) || !bias.value || bias.rank() != 1) continue;
    if (facts.input(*product, 0).rank() != 2 || !facts.input(*product, 1).value ||
        facts.input(*product, 1).rank() != 2 || !is_float(*bias.dtype) || !keeps_shape(facts, node, side))
      continue;
    return as(in_place_of(node, *product), "Gemm", {product->inputs[0], product->inputs[1], node.inputs[1 - side]});
  }
  return {};
}

constexpr std::pair<std::string_view, Rewritten (*)(Site&, const Node&)> kRewrites[] = {
    {"Add Div Mul Sub", drop_neutral},
    {"Concat Expand Flatten Pad Reshape Slice Split Squeeze Tile", drop_whole_view},
    {"Dropout", drop_dropout},
    {"Cast", merge_casts},
    {"Transpose", merge_transposes},
    {kReshapes, merge_reshapes},
    {"Reshape", fix_reshape_target},
    {"Conv", fold_padding},
    {"BatchNormalization", fold_batch_norm},
    {"Add Mul", fold_scale_or_shift},
    {"Add", make_gemm},
};

}  // namespace

std::optional<Node> rewrite(Site& site, const Node& node) {
  if (!node.domain.empty() || node.inputs.empty() || node.outputs.size() != 1) return {};
  if (site.facts().opset() < kFirstModernOpset) return {};
  try {
    for (const auto& [ops, apply] : kRewrites)
      if (Rewritten result = is_among(node.op_type, ops) ? apply(site, node) : std::nullopt) return result;
  } catch (const std::out_of_range&) {  // The node cannot run, and stays as it is.
  }
  return {};
}

}  // namespace planish::edit
