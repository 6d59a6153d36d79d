// Layers that are made of weights. The order in which they ask for them is that of the file.
#include "import/darknet/sections.h"

namespace planish::darknet {
namespace {

bool has_norm(const Options& options) { return options.flag("batch_normalize") || options.flag("cbn"); }

// What a file holds of a batch norm after its `beta`, in ONNX's order.
std::vector<Name> take_norm(Builder& b, int64_t channels, const Name& beta) {
  return {b.learnt({channels}, "gamma"), beta, b.learnt({channels}, "mean"), b.learnt({channels}, "variance")};
}

Name apply_norm(Builder& b, const Options& options, const Name& x, std::vector<Name> norm) {
  if (norm.empty()) return x;
  b.describe("bn");
  norm.insert(norm.begin(), x);
  return b.add("BatchNormalization", norm, {{"epsilon", static_cast<float>(options.real("eps", 1e-5))}});
}

Filters take_filters(Builder& b, const Options& options, int64_t channels, const Shape& shape) {
  Filters filters{.shape = shape};
  if (has_norm(options)) filters.norm = take_norm(b, channels, b.learnt({channels}, "beta"));
  if (options.flag("bias", !has_norm(options))) filters.bias = b.learnt({channels}, "bias");
  filters.weights = b.learnt(shape, "weights");
  return filters;
}

Filters shared_filters(Builder& b, const Options& options, const Shape& shape) {
  const int owner = b.references(options, "share_index").front();
  const auto filters = b.filters.find(owner);
  if (filters == b.filters.end() || filters->second.shape != shape)
    fail("share_index names {}, which is not a convolution with weights of {}", b.label(b.output_of(owner)),
         planish::to_string(shape));
  b.describe(fmt::format("weights of {}", owner));
  return filters->second;
}

Name apply_filters(Builder& b, const Options& options, const std::string& op, const Map& x, const Filters& filters,
                   Builder::Attributes attributes) {
  std::vector<Name> inputs = {x.name, filters.weights};
  if (!filters.bias.empty()) inputs.push_back(filters.bias);
  return activate(b, options, apply_norm(b, options, b.add(op, inputs, std::move(attributes)), filters.norm),
                  "logistic");
}

int64_t groups_of(Builder& b, const Options& options, const Map& x, int64_t filters) {
  const int64_t groups = options.integer("groups", 1);
  if (x.shape.channels % groups != 0 || filters % groups != 0)
    fail("groups={} must divide both filters={} and the {} channels of {}", groups, filters, x.shape.channels,
         b.label(x));
  if (groups > 1) b.describe(fmt::format("{} groups", groups));
  return groups;
}

}  // namespace

Map convolutional(Builder& b, const Options& options) {
  const Map x = b.previous();
  const int64_t channels = options.integer("filters", 1);
  const int64_t size = options.integer("size", 1);
  const int64_t padding = options.flag("pad") ? size / 2 : options.integer("padding", 0, 0);
  const int64_t dilation = size == 1 ? 1 : options.integer("dilation", 1);
  const Slide slide(b, options, x.shape, size, 2 * padding);
  // Darknet sizes the output as if there were no dilation, and any other padding scrambles its result.
  if (dilation > 1 && 2 * padding != size - 1) fail("dilation={} needs pad=1 and an odd size", dilation);
  if (dilation > 1) b.describe(fmt::format("dilation {}", dilation));
  const int64_t groups = groups_of(b, options, x, channels);
  const Shape shape = {channels, x.shape.channels / groups, size, size};
  const Filters filters =
      options.has("share_index") ? shared_filters(b, options, shape) : take_filters(b, options, channels, shape);
  b.filters[b.index()] = filters;
  return {apply_filters(b, options, "Conv", x, filters,
                        {{"strides", slide.strides},
                         {"pads", Shape(4, padding * dilation)},
                         {"dilations", Shape(2, dilation)},
                         {"group", groups}}),
          {channels, slide.height, slide.width}};
}

Map deconvolutional(Builder& b, const Options& options) {
  const Map x = b.previous();
  const int64_t channels = options.integer("filters", 1);
  const int64_t size = options.integer("size", 1);
  const int64_t stride = options.integer("stride", 1);
  const int64_t padding = options.flag("pad") ? (size - 1) / 2 : options.integer("padding", 0, 0);
  b.describe(fmt::format("{0}x{0}/{1}", size, stride));
  const int64_t groups = groups_of(b, options, x, channels);
  const Filters filters = take_filters(b, options, channels, {x.shape.channels, channels / groups, size, size});
  const auto grown = [&](int64_t extent) { return (extent - 1) * stride + size - 2 * padding; };
  return {apply_filters(b, options, "ConvTranspose", x, filters,
                        {{"strides", Shape(2, stride)}, {"pads", Shape(4, padding)}, {"group", groups}}),
          {channels, grown(x.shape.height), grown(x.shape.width)}};
}

Map connected(Builder& b, const Options& options) {
  const Map x = b.previous();
  const Chw shape = {options.integer("output", 1), 1, 1};
  const Name bias = b.learnt({shape.channels}, "bias");
  Shape matrix = {shape.channels, x.shape.count()};
  if (b.transposed_weights()) std::swap(matrix[0], matrix[1]);
  Name y = b.add("Gemm", {b.add("Flatten", {x.name}), b.learnt(matrix, "weights")},
                 {{"transB", int64_t{!b.transposed_weights()}}});
  y = has_norm(options) ? apply_norm(b, options, y, take_norm(b, shape.channels, bias)) : b.add("Add", {y, bias});
  return {b.reshape(activate(b, options, y, "logistic"), shape), shape};
}

Map batchnorm(Builder& b, const Options& options) {
  const Map x = b.previous();
  const std::vector<Name> norm = take_norm(b, x.shape.channels, b.learnt({x.shape.channels}, "beta"));
  return {activate(b, options, apply_norm(b, options, x.name, norm), "linear"), x.shape};
}

Map implicit(Builder& b, const Options& options) {
  const Chw shape = {options.integer("filters", 128), options.integer("atoms", 1), 1};
  const Name values = b.learnt({1, shape.channels, shape.height, 1}, "weights");
  const Name batch = b.add("Shape", {b.picture().name}, {{"end", int64_t{1}}});
  return {.name = b.add("Expand", {values, b.concat({batch, b.integers({1, 1, 1})}, 0)}),
          .shape = shape,
          .operand = values};
}

}  // namespace planish::darknet
