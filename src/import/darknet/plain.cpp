// Layers that read only the one before them, and have no weights.
#include "base/math.h"
#include "import/darknet/sections.h"

namespace planish::darknet {
namespace {

Map pool(Builder& b, const Options& options, const std::string& op) {
  const Map x = b.previous();
  const int64_t size = options.integer("size", options.integer("stride", 1));
  const int64_t padding = options.integer("padding", size - 1, 0);
  const int64_t before = padding / 2;
  const int64_t after = padding - before;
  if (after >= size) fail("padding={} leaves windows of size={} with nothing but padding", padding, size);
  const Slide slide(b, options, x.shape, size, padding);
  return {b.add(op, {x.name},
                {{"kernel_shape", Shape(2, size)},
                 {"strides", slide.strides},
                 {"pads", Shape{before, before, after, after}}}),
          {x.shape.channels, slide.height, slide.width}};
}

// Output channel g is the largest of the channels g, g + n, g + 2n...
Map pool_over_channels(Builder& b, const Options& options) {
  const Map x = b.previous();
  const Chw shape = {options.integer("out_channels", 1), x.shape.height, x.shape.width};
  if (shape.channels > x.shape.channels)
    fail("out_channels={} is more than the {} channels of {}", shape.channels, x.shape.channels, b.label(x));
  b.describe("over channels");
  // A last round that falls short is filled from the round before it.
  const int64_t rounds = ceil_div(x.shape.channels, shape.channels);
  std::vector<Name> parts = {x.name};
  if (const int64_t lacking = rounds * shape.channels - x.shape.channels)
    parts.push_back(b.slice(x.name, 1, x.shape.channels - shape.channels, lacking));
  const Name stacked = b.reshape(b.concat(parts, 1), Shape{rounds, shape.channels, shape.height, shape.width});
  return {b.add("ReduceMax", {stacked, b.integers({1})}, {{"keepdims", int64_t{0}}}), shape};
}

// Darknet has one routine for both kinds. It moves between maps of [c, h, w] and [c / s^2, h * s, w * s], whatever
// shape the two buffers really have: [reorg] gives it the c, h and w of its input, and [reorg3d] those of its output.
Map reorganise(Builder& b, const Options& options, bool by_output) {
  const Map x = b.previous();
  const int64_t s = options.integer("stride", 1);
  const bool reverse = options.flag("reverse");
  const auto spread = [s](Chw map) { return Chw{map.channels / s / s, map.height * s, map.width * s}; };
  const Chw packed = {element_count({x.shape.channels, s, s}), x.shape.height / s, x.shape.width / s};
  const Chw shape = reverse ? spread(x.shape) : packed;
  const Chw deep = by_output ? shape : x.shape;
  if (shape.count() != x.shape.count() || deep.channels % (s * s) != 0)
    fail("stride={} does not divide the {} of {} into whole blocks", s, to_string(x.shape), b.label(x));
  b.describe(fmt::format("{}{}", reverse ? 'x' : '/', s));
  const Name seen = b.reshape(x.name, reverse ? deep : spread(deep));
  return {b.reshape(b.add(reverse ? "DepthToSpace" : "SpaceToDepth", {seen}, {{"blocksize", s}}), shape), shape};
}

}  // namespace

Slide::Slide(Builder& b, const Options& options, Chw input, int64_t size, int64_t padding) {
  if (std::min(input.height, input.width) + padding < size)
    fail("size={} does not fit in its input of {}: raise width and height in [net]", size, to_string(input));
  const int64_t stride = options.integer("stride", 1);
  strides = {options.integer("stride_y", stride), options.integer("stride_x", stride)};
  height = (input.height + padding - size) / strides[0] + 1;
  width = (input.width + padding - size) / strides[1] + 1;
  b.describe(
      fmt::format("{0}x{0}/{1}{2}", size, strides[0], strides[0] == strides[1] ? "" : fmt::format("x{}", strides[1])));
}

Map maxpool(Builder& b, const Options& options) {
  return options.flag("maxpool_depth") ? pool_over_channels(b, options) : pool(b, options, "MaxPool");
}

Map local_avgpool(Builder& b, const Options& options) { return pool(b, options, "AveragePool"); }

Map avgpool(Builder& b, const Options& /*options*/) {
  const Map x = b.previous();
  return {b.add("GlobalAveragePool", {x.name}), {x.shape.channels, 1, 1}};
}

Map upsample(Builder& b, const Options& options) {
  const Map x = b.previous();
  const int64_t stride = options.integer("stride", 2);
  const double scales[] = {1, 1, static_cast<double>(stride), static_cast<double>(stride)};
  b.describe(fmt::format("x{}", stride));
  const Name y =
      b.add("Resize", {b.affine(x.name, options.real("scale", 1)), "", b.reals({4}, scales)},
            {{"coordinate_transformation_mode", std::string("asymmetric")}, {"nearest_mode", std::string("floor")}});
  return {y, {x.shape.channels, x.shape.height * stride, x.shape.width * stride}};
}

Map reorg(Builder& b, const Options& options) { return reorganise(b, options, false); }
Map reorg3d(Builder& b, const Options& options) { return reorganise(b, options, true); }

Map activation(Builder& b, const Options& options) {
  const Map x = b.previous();
  return {activate(b, options, x.name, "linear"), x.shape};
}

Map softmax(Builder& b, const Options& options) {
  const Map x = b.previous();
  const int64_t groups = options.integer("groups", 1);
  const double temperature = options.real("temperature", 1);
  if (x.shape.count() % groups != 0) fail("groups={} must divide the {} of {}", groups, to_string(x.shape), b.label(x));
  if (temperature <= 0) fail("temperature={} must be above 0", temperature);
  const Name rows = b.reshape(b.affine(x.name, 1 / temperature), Shape{groups, x.shape.count() / groups});
  return {b.reshape(b.add("Softmax", {rows}), x.shape), x.shape};
}

Map pass_through(Builder& b, const Options& /*options*/) {
  const Map& before = b.output_of(b.index() - 1);
  return before.name.empty() ? before : b.previous();
}

}  // namespace planish::darknet
