// A .weights file: a header, then floats with no names or sizes, in the order in which the layers ask for them.
#pragma once

#include "import/darknet/network.h"

namespace planish::darknet {

class Weights {
 public:
  Weights() = default;  // Zeros, without end.
  explicit Weights(std::string path);

  // The next floats. Past the end of the file they are zeros, so that every layer is still counted.
  Constant take(const Shape& shape);
  int64_t taken() const { return taken_; }
  // Very old files hold a connected layer's matrix as [inputs, outputs].
  bool transposed() const { return transposed_; }

  // Fails, naming the layer where it ran out, unless the file holds just what was taken. `per_class` is how many
  // floats the heads' convolutions have for each of their `classes`.
  void require_all_taken(std::span<const Layer> layers, int64_t classes, int64_t per_class) const;

 private:
  std::string path_;
  Bytes floats_;
  int64_t taken_ = 0;
  bool transposed_ = false;
};

}  // namespace planish::darknet
