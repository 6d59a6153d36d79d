#include "cpu/geometry.h"

#include <algorithm>

#include "base/math.h"

namespace planish::cpu {

Range inside(int64_t first, int64_t step, int64_t count, int64_t extent) {
  if (first >= 0 && first + (count - 1) * step < extent) return {0, count};
  const auto reaching = [&](int64_t bound) {
    return std::min(count, ceil_div(std::max<int64_t>(0, bound - first), step));
  };
  return {reaching(0), reaching(extent)};
}

void look_ahead(const Geometry& geometry, const void* image, const Range& rows, const Range& columns,
                Lookahead& lookahead) {
  const Geometry& g = geometry;
  if (g.z.input > 1 || g.y.dilation > 1 || g.x.dilation > 1) return;
  const auto read = [](const WindowAxis& axis, const Range& outputs) {
    const int64_t step = axis.kernel == 1 ? axis.stride : 1;
    const int64_t first = axis.source(outputs.begin, 0);
    const Range real =
        inside(first, step, (axis.source(outputs.end - 1, axis.kernel - 1) - first) / step + 1, axis.input);
    return std::array{(first + real.begin * step) * axis.step, step * axis.step, real.size()};
  };
  const auto [top, row_step, height] = read(g.y, rows);
  const auto [left, pixel_step, width] = read(g.x, columns);
  for (int64_t y = 0; y < height; ++y) {
    const char* first = static_cast<const char*>(image) + (top + left + y * row_step) * g.element_bytes;
    if (g.channel_step == 1) {
      lookahead.add(first, pixel_step, width, g.channels, g.element_bytes);
    } else if (pixel_step == 1) {
      lookahead.add(first, g.channel_step, g.channels, width, g.element_bytes);
    }
  }
}

std::optional<Geometry> geometry_of(const Step& step, const Window& window) {
  const Layout& input = step.inputs[0].layout;
  std::vector<WindowAxis> axes;
  for (int i = 0; i < window.rank(); ++i) {
    const WindowAxis axis = {
        input.shape[i + 2],  step.outputs[0].shape()[i + 2], window.kernel[i],     window.strides[i],
        window.dilations[i], window.pads_before[i],          window.pads_after[i], input.strides[i + 2]};
    if (axis.input > 1 || axis.kernel > 1 || axis.pad_before > 0 || axis.pad_after > 0) axes.push_back(axis);
  }
  if (axes.size() > 3) return std::nullopt;
  axes.insert(axes.begin(), 3 - axes.size(), {});
  return Geometry{input.shape[0], input.strides[0], input.shape[1], input.shape[1] == 1 ? 1 : input.strides[1],
                  axes[0],        axes[1],          axes[2],        size_of(step.inputs[0].dtype)};
}

}  // namespace planish::cpu
