// What the translation of one section sees: its keys, the layers before it, the weights, and the graph to add to.
#pragma once

#include "import/darknet/options.h"
#include "import/darknet/weights.h"

namespace planish::darknet {

using Name = std::string;  // Of a tensor of the graph.

// A tensor of [batch, channels, height, width].
struct Map {
  Name name;  // Empty behind a head.
  Chw shape;
  int layer = -1;  // Whose output it is; -1 for the picture.
  Name operand;    // The same for ops that broadcast: a learnt constant is not repeated over the batch there.
};

// The weights of a convolution, which a later one may share.
struct Filters {
  Shape shape;
  Name weights;
  Name bias;               // May be empty.
  std::vector<Name> norm;  // Empty, or the operands of BatchNormalization.
};

// What the [yolo] and [region] layers come to.
struct Heads {
  std::vector<Name> tables;  // Each [batch, boxes, 5 + classes].
  int64_t boxes = 0;
  int64_t classes = 0;
  int64_t weights_per_class = 0;
};

class Builder {
 public:
  using Attributes = decltype(onnx::Node::attributes);

  Builder(Network& network, Weights& weights, Chw picture);

  // Layers are translated one at a time, in order, between these two calls.
  void begin(std::string_view type, int line);
  void end(Map output);
  int index() const { return static_cast<int>(maps_.size()) - 1; }
  void describe(std::string_view detail);  // Adds to the layer's line in the table.

  const Map& picture() const { return maps_.front(); }
  const Map& output_of(int layer) const { return maps_[layer + 1]; }
  std::span<const Layer> layers() const { return network_.layers; }
  std::string label(const Map& map) const;  // "layer 4 [maxpool] at line 31"
  // The earlier layers that a key refers to. Fails if there are none.
  std::vector<int> references(const Options& options, std::string_view key) const;
  // These record that the layer reads the result.
  Map read(int layer);
  Map previous() { return read(index() - 1); }

  Name add(const std::string& op, std::vector<Name> inputs, Attributes attributes = {});
  Name constant(Constant value, std::string_view role);
  Name learnt(const Shape& shape, std::string_view role) { return constant(weights_.take(shape), role); }
  Name reals(const Shape& shape, std::span<const double> values);
  Name real(double value) { return reals({}, {&value, 1}); }
  Name integers(const Shape& values);
  bool transposed_weights() const { return weights_.transposed(); }

  Name reshape(const Name& x, Shape shape);  // All axes but the batch.
  Name reshape(const Name& x, Chw shape) { return reshape(x, Shape{shape.channels, shape.height, shape.width}); }
  Name slice(const Name& x, int64_t axis, int64_t start, int64_t count);
  Name concat(const std::vector<Name>& parts, int64_t axis);
  Name affine(Name x, double scale, double shift = 0);

  std::map<int, Filters> filters;  // By layer.
  Heads heads;

 private:
  Name fresh(std::string_view role);

  Network& network_;
  Weights& weights_;
  std::vector<Map> maps_;            // The picture, then each layer's output.
  std::map<std::string, int> uses_;  // Of each role, in this layer.
};

}  // namespace planish::darknet
