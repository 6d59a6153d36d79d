// The translation of each kind of section. Each returns the layer's output.
#pragma once

#include "import/darknet/builder.h"

namespace planish::darknet {

// learnt.cpp
Map convolutional(Builder& b, const Options& options);
Map deconvolutional(Builder& b, const Options& options);
Map connected(Builder& b, const Options& options);
Map batchnorm(Builder& b, const Options& options);
Map implicit(Builder& b, const Options& options);

// plain.cpp
Map maxpool(Builder& b, const Options& options);
Map local_avgpool(Builder& b, const Options& options);
Map avgpool(Builder& b, const Options& options);
Map upsample(Builder& b, const Options& options);
Map reorg(Builder& b, const Options& options);
Map reorg3d(Builder& b, const Options& options);
Map activation(Builder& b, const Options& options);
Map softmax(Builder& b, const Options& options);
Map pass_through(Builder& b, const Options& options);

// joins.cpp
Map route(Builder& b, const Options& options);
Map shortcut(Builder& b, const Options& options);
Map scale_channels(Builder& b, const Options& options);
Map sam(Builder& b, const Options& options);
Map shift_channels(Builder& b, const Options& options);
Map control_channels(Builder& b, const Options& options);

// heads.cpp
Map yolo(Builder& b, const Options& options);
Map region(Builder& b, const Options& options);

// plain.cpp: how a window of a convolution or a pool moves over `input`. `padding` is that of both sides together.
struct Slide {
  Slide(Builder& b, const Options& options, Chw input, int64_t size, int64_t padding);

  Shape strides;
  int64_t height;  // Of the output.
  int64_t width;
};

// activations.cpp, for all of these. The first applies the section's `activation`.
Name activate(Builder& b, const Options& options, const Name& x, std::string_view fallback);
// Positive numbers over their sum along an axis, by Darknet's "relu" or "softmax".
Name normalize(Builder& b, const Name& x, int64_t axis, bool softmax);

}  // namespace planish::darknet
