#include "ir/window.h"

#include <algorithm>

#include "base/error.h"
#include "base/math.h"

namespace planish {

Window Window::unit(int rank) {
  return {Shape(rank, 1), Shape(rank, 1), Shape(rank, 1), Shape(rank, 0), Shape(rank, 0)};
}

Shape Window::output_shape(const Shape& input, int64_t channels) const {
  const auto check = [&](const Shape& values, std::string_view what, int64_t least) {
    constexpr int64_t kMost = 1 << 24;  // Kernels hold these as 32-bit integers.
    if (values.size() + 2 != input.size())
      fail("the {} {} do not suit an input of shape {}", what, to_string(values), to_string(input));
    if (std::any_of(values.begin(), values.end(), [&](int64_t value) { return value < least || value > kMost; }))
      fail("the {} {} must each lie between {} and {}", what, to_string(values), least, kMost);
  };
  check(kernel, "kernel extents", 1);
  check(strides, "strides", 1);
  check(dilations, "dilations", 1);
  check(pads_before, "pads", 0);
  check(pads_after, "pads", 0);

  Shape output = {input[0], channels};
  for (int axis = 0; axis < rank(); ++axis) {
    const int64_t extent = input[axis + 2];
    const int64_t room = extent + pads_before[axis] + pads_after[axis] - (kernel[axis] - 1) * dilations[axis] - 1;
    if (room < 0 && !(ceil_mode && room > -strides[axis]))
      fail("the input {} is smaller than the window ({}): use a larger input", to_string(input), to_string(*this));
    int64_t last = ceil_mode ? ceil_div(std::max<int64_t>(room, 0), strides[axis]) : room / strides[axis];
    if (ceil_mode && last * strides[axis] >= extent + pads_before[axis]) --last;
    output.push_back(last + 1);
  }
  return output;
}

std::string to_string(const Window& window) {
  return fmt::format("kernel {} strides {} dilations {} pads {}{}{}", to_string(window.kernel),
                     to_string(window.strides), to_string(window.dilations), to_string(window.pads_before),
                     to_string(window.pads_after), window.ceil_mode ? " ceil" : "");
}

}  // namespace planish
