// Layers that read earlier ones.
#include "import/darknet/sections.h"

namespace planish::darknet {
namespace {

// By what whole factor `large` is larger along both axes, rounding as strided layers do. 0 if there is none.
int64_t factor_between(Chw small, Chw large) {
  const int64_t factor = (large.height + small.height / 2) / small.height;
  const auto near = [factor](int64_t part, int64_t whole) { return std::abs(part * factor - whole) < factor; };
  return factor > 1 && near(small.height, large.height) && near(small.width, large.width) ? factor : 0;
}

std::string likely_cause(const Builder& b, const Map& x, const Map& y) {
  const auto& [small, large] = x.shape.height < y.shape.height ? std::tie(x, y) : std::tie(y, x);
  if (const int64_t factor = factor_between(small.shape, large.shape)) {
    // A network's later layers are led to the size of its earlier ones.
    const bool grow = small.layer > large.layer;
    if (grow && b.layers().back().type == "shortcut")
      return fmt::format(
          "Either an [upsample] with stride={0} is missing after {1}, or the skipped path lacks a layer with "
          "stride={0}. Some ResNet cfgs leave that to the shortcut, which Darknet's forks compute differently",
          factor, b.label(small));
    return fmt::format("Most likely {} with stride={} is missing after {}. If not, check the layer numbers",
                       grow ? "an [upsample]" : "a [maxpool] or a [convolutional]", factor,
                       b.label(grow ? small : large));
  }
  int64_t stride = 1;  // The network's coarsest.
  const Chw picture = b.picture().shape;
  for (const Layer& layer : b.layers().first(b.index()))
    while (layer.shape.width > 1 && 3 * stride * layer.shape.width <= 2 * picture.width) stride *= 2;
  if (picture.width % stride != 0 || picture.height % stride != 0)
    return fmt::format("Make width={} and height={} in [net] multiples of {}", picture.width, picture.height, stride);
  return "Check the layer numbers, and the pad and stride of the layers between the two";
}

void require_same_size(const Builder& b, const Map& x, const Map& y) {
  if (x.shape.height != y.shape.height || x.shape.width != y.shape.width)
    fail("it joins maps of different sizes (channels x height x width):\n  {} gives {}\n  {} gives {}\n  {}",
         b.label(x), to_string(x.shape), b.label(y), to_string(y.shape), likely_cause(b, x, y));
}

void require_shape(const Builder& b, const Map& x, Chw needed, const Map& other) {
  if (x.shape != needed)
    fail("{} gives {}, where {} is needed to go with the {} of {}", b.label(x), to_string(x.shape), to_string(needed),
         to_string(other.shape), b.label(other));
}

Map read_from(Builder& b, const Options& options) { return b.read(b.references(options, "from").front()); }

// The layer before, with a number for each channel from an earlier one.
Map by_channel(Builder& b, const Options& options, const std::string& op) {
  const Map x = b.previous();
  const Map numbers = read_from(b, options);
  if (numbers.shape != x.shape) require_shape(b, numbers, {x.shape.channels, 1, 1}, x);
  return {b.add(op, {x.name, numbers.operand}), x.shape};
}

// [terms, channels or 1, 1, 1]; empty if the shortcut has none.
Name shortcut_weights(Builder& b, const Options& options, int64_t terms, int64_t channels) {
  const std::string type = options.text("weights_type", "none");
  const std::string norm = options.text("weights_normalization", "none");
  if (type == "none") return "";
  if (type != "per_feature" && type != "per_layer" && type != "per_channel")
    fail("weights_type={:.80} is unknown: write none, per_feature or per_channel", type);
  if (norm != "none" && norm != "relu" && norm != "avg_relu" && norm != "softmax")
    fail("weights_normalization={:.80} is unknown: write none, relu or softmax", norm);
  b.describe(type);
  const Name weights = b.learnt({terms, type == "per_channel" ? channels : 1, 1, 1}, "weights");
  return norm == "none" ? weights : normalize(b, weights, 0, norm == "softmax");
}

}  // namespace

Map route(Builder& b, const Options& options) {
  const int64_t groups = options.integer("groups", 1);
  const int64_t group = options.integer("group_id", 0, 0);
  if (group >= groups) fail("group_id={} must be below groups={}", group, groups);
  if (groups > 1) b.describe(fmt::format("group {} of {}", group, groups));
  const std::vector<int> layers = b.references(options, "layers");
  const Map& first = b.output_of(layers.front());
  Chw shape = {0, first.shape.height, first.shape.width};
  std::vector<Name> parts;
  for (const int layer : layers) {
    const Map x = b.read(layer);
    require_same_size(b, first, x);
    if (x.shape.channels % groups != 0)
      fail("groups={} must divide the {} channels of {}", groups, x.shape.channels, b.label(x));
    const int64_t channels = x.shape.channels / groups;
    parts.push_back(groups == 1 ? x.name : b.slice(x.name, 1, group * channels, channels));
    shape.channels += channels;
  }
  return {b.concat(parts, 1), shape};
}

Map shortcut(Builder& b, const Options& options) {
  std::vector<Map> terms = {b.previous()};
  for (const int layer : b.references(options, "from")) terms.push_back(b.read(layer));
  const Chw shape = terms.front().shape;
  const Name weights = shortcut_weights(b, options, std::ssize(terms), shape.channels);
  Name sum;
  for (int64_t i = 0; i < std::ssize(terms); ++i) {
    require_same_size(b, terms.front(), terms[i]);
    // A source adds to the leading channels that it shares with the layer before.
    Name term = terms[i].name;
    if (const int64_t lacking = shape.channels - terms[i].shape.channels)
      term = lacking < 0 ? b.slice(term, 1, 0, shape.channels)
                         : b.add("Pad", {term, b.integers({0, 0, 0, 0, 0, lacking, 0, 0})});
    if (!weights.empty()) term = b.add("Mul", {term, b.slice(weights, 0, i, 1)});
    sum = i == 0 ? term : b.add("Add", {sum, term});
  }
  return {activate(b, options, sum, "linear"), shape};
}

Map scale_channels(Builder& b, const Options& options) {
  const Map scales = b.previous();
  const Map x = read_from(b, options);
  require_shape(b, scales,
                options.flag("scale_wh") ? Chw{1, x.shape.height, x.shape.width} : Chw{x.shape.channels, 1, 1}, x);
  return {activate(b, options, b.add("Mul", {x.name, scales.operand}), "linear"), x.shape};
}

Map sam(Builder& b, const Options& options) {
  const Map mask = b.previous();
  const Map x = read_from(b, options);
  require_shape(b, mask, x.shape, x);
  return {activate(b, options, b.add("Mul", {x.name, mask.name}), "linear"), x.shape};
}

Map shift_channels(Builder& b, const Options& options) { return by_channel(b, options, "Add"); }
Map control_channels(Builder& b, const Options& options) { return by_channel(b, options, "Mul"); }

}  // namespace planish::darknet
