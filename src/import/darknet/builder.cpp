#include "import/darknet/builder.h"

#include <algorithm>

namespace planish::darknet {

Builder::Builder(Network& network, Weights& weights, Chw picture)
    : network_(network), weights_(weights), maps_{{"input", picture, -1, "input"}} {}

void Builder::begin(std::string_view type, int line) {
  network_.layers.push_back({.type = std::string(type), .line = line, .total_weights = weights_.taken()});
  uses_.clear();
}

void Builder::end(Map output) {
  const auto [least, most] = std::minmax({output.shape.channels, output.shape.height, output.shape.width});
  if (least < 1) fail("nothing is left of its input: raise width and height in [net]");
  if (most > kMaxExtent || output.shape.count() > INT32_MAX)
    fail("its output of {} is too large: the limits are {} for an extent and {} in all", to_string(output.shape),
         kMaxExtent, INT32_MAX);
  Layer& layer = network_.layers.back();
  layer.shape = output.shape;
  layer.weights = weights_.taken() - layer.total_weights;
  layer.total_weights = weights_.taken();
  output.layer = index();
  if (output.operand.empty()) output.operand = output.name;
  maps_.push_back(std::move(output));
}

void Builder::describe(std::string_view detail) {
  std::string& text = network_.layers.back().detail;
  text += fmt::format("{}{}", text.empty() ? "" : " ", detail);
}

std::string Builder::label(const Map& map) const {
  if (map.layer < 0) return "the picture";
  const Layer& layer = network_.layers[map.layer];
  return fmt::format("layer {} [{}] at line {}", map.layer, layer.type, layer.line);
}

std::vector<int> Builder::references(const Options& options, std::string_view key) const {
  std::vector<int> layers;
  for (const int64_t number : options.integers(key, -kMaxExtent)) {
    layers.push_back(static_cast<int>(number < 0 ? index() + number : number));
    if (layers.back() < 0 || layers.back() >= index())
      fail("{}={} refers to layer {}, which is not one of the {} before it. Layers count from 0, after [net]", key,
           options.text(key), layers.back(), index());
  }
  if (layers.empty()) fail("it needs {}=, to say which earlier layer it reads", key);
  return layers;
}

Map Builder::read(int layer) {
  const Map& map = output_of(layer);
  if (map.name.empty())
    fail("it reads {}, but a head gives only boxes. A [route] to an earlier layer should follow each head", label(map));
  network_.layers.back().sources.push_back(layer);
  return map;
}

Name Builder::fresh(std::string_view role) {
  const int use = ++uses_[std::string(role)];
  const std::string owner = index() < layers().size() ? fmt::format("{}_{}", layers().back().type, index()) : "output";
  return fmt::format("{}/{}{}", owner, role, use > 1 ? fmt::format("_{}", use) : "");
}

Name Builder::add(const std::string& op, std::vector<Name> inputs, Attributes attributes) {
  Name name = fresh(op);
  network_.model.graph.nodes.push_back({name, op, "", std::move(inputs), {name}, std::move(attributes)});
  return name;
}

Name Builder::constant(Constant value, std::string_view role) {
  return network_.model.graph.initializers.emplace_back(fresh(role), std::move(value)).first;
}

Name Builder::reals(const Shape& shape, std::span<const double> values) {
  return constant(Constant(Tensor::from_doubles({DType::kFloat32, shape}, values)), "constant");
}

Name Builder::integers(const Shape& values) {
  return constant(Constant(Tensor::from_integers({DType::kInt64, {std::ssize(values)}}, values)), "constant");
}

Name Builder::reshape(const Name& x, Shape shape) {
  shape.insert(shape.begin(), 0);
  return add("Reshape", {x, integers(shape)});
}

Name Builder::slice(const Name& x, int64_t axis, int64_t start, int64_t count) {
  return add("Slice", {x, integers({start}), integers({start + count}), integers({axis})});
}

Name Builder::concat(const std::vector<Name>& parts, int64_t axis) {
  return parts.size() == 1 ? parts.front() : add("Concat", parts, {{"axis", axis}});
}

Name Builder::affine(Name x, double scale, double shift) {
  if (scale != 1) x = add("Mul", {x, real(scale)});
  return shift == 0 ? x : add("Add", {x, real(shift)});
}

}  // namespace planish::darknet
