// A sliding window over an input in memory, always as three spatial axes.
#pragma once

#include <optional>

#include "backend/step.h"
#include "cpu/kernels/lookahead.h"
#include "ir/window.h"

namespace planish::cpu {

struct WindowAxis {
  int64_t input = 1;  // Extents.
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  int64_t step = 0;  // Between neighbours in the input's memory.

  int64_t source(int64_t index, int64_t tap) const { return index * stride - pad_before + tap * dilation; }
};

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

// The i in [0, count) for which first + i * step lies in [0, extent).
Range inside(int64_t first, int64_t step, int64_t count, int64_t extent);

struct Geometry {
  int64_t images = 1;
  int64_t image_step = 0;
  int64_t channels = 1;  // Of the input.
  int64_t channel_step = 1;
  WindowAxis z, y, x;
  int64_t element_bytes = sizeof(float);

  int64_t taps() const { return z.kernel * y.kernel * x.kernel; }
  int64_t pixels() const { return images * z.output * y.output * x.output; }  // Of the output.
};

// Adds what these outputs of one image read. It leaves out windows that are deep, or mostly gaps.
void look_ahead(const Geometry& geometry, const void* image, const Range& rows, const Range& columns,
                Lookahead& lookahead);

// Of a Conv or a Pool. None if it has more than three axes that matter.
std::optional<Geometry> geometry_of(const Step& step, const Window& window);

}  // namespace planish::cpu
