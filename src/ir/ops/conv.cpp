#include "ir/ops/conv.h"

#include <algorithm>

#include "base/math.h"
#include "ir/epilogue.h"
#include "ir/ops/quantize.h"

namespace planish {
namespace {

// Outputs [output, output + count) of a plane take tap `tap` from inputs input, input + stride, ...
struct Run {
  int64_t tap, input, output, count;
};

// Every product of one input plane with one filter, padding left out.
std::vector<Run> runs_of(const Window& window, const Shape& from, const Shape& to) {
  const int last = window.rank() - 1;
  std::vector<Run> runs;
  Shape tap(window.rank(), 0);
  int64_t tap_number = 0;
  do {
    const auto source = [&](int axis, int64_t index) {
      return index * window.strides[axis] - window.pads_before[axis] + tap[axis] * window.dilations[axis];
    };
    const auto first_from = [&](int64_t bound) {
      return std::min(to[last], ceil_div(std::max<int64_t>(0, bound - source(last, 0)), window.strides[last]));
    };
    const int64_t begin = first_from(0);
    const int64_t end = first_from(from[last]);
    Shape row(last, 0);
    do {
      Run run{tap_number, 0, 0, end - begin};
      for (int axis = 0; axis <= last; ++axis) {
        const int64_t index = axis == last ? begin : row[axis];
        if (source(axis, index) < 0 || source(axis, index) >= from[axis]) run.count = 0;
        if (run.count <= 0) break;
        run.input = run.input * from[axis] + source(axis, index);
        run.output = run.output * to[axis] + index;
      }
      if (run.count > 0) runs.push_back(run);
    } while (next_index(row, to));
    ++tap_number;
  } while (next_index(tap, window.kernel));
  return runs;
}

DType real_type(const Conv& conv, DType x) {
  return !is_byte(x) ? x : conv.epilogue ? conv.epilogue->dtype() : DType::kFloat32;
}

}  // namespace

Layout Conv::as_rows(const Layout& result) const {
  Layout rows = result;
  rows.shape.erase(rows.shape.begin() + 1);
  rows.shape.insert(rows.shape.end(), {result.shape[1] / row_width, row_width});
  rows.strides.erase(rows.strides.begin() + 1);
  rows.strides.insert(rows.strides.end(), {result.strides[1] * row_width, result.strides[1]});
  return rows;
}

std::string Conv::attributes() const {
  std::string text =
      fmt::format("{} groups {}{}{}{}", to_string(window), groups, zero == 0 ? "" : fmt::format(" less {}", zero),
                  splits.empty() ? "" : " splits " + to_string(splits), to_string(epilogue));
  for (const Quantizer& quantizer : quantizers) text += " to " + to_string(quantizer);
  return row_width == 0 ? text : fmt::format("{} in rows of {}", text, row_width);
}

std::vector<TensorType> Conv::infer(Types inputs) const {
  const TensorType& x = inputs[0];
  const TensorType& w = inputs[1];
  const bool integers =
      is_byte(x.dtype) && w.dtype == DType::kInt8 && inputs[2].dtype == DType::kFloat32 && inputs[2].rank() == 2;
  if (!integers && (!is_float(x.dtype) || w.dtype != x.dtype || inputs[2].dtype != x.dtype))
    fail("cannot convolve {} with weights {} and bias {}: all must have one floating-point type", to_string(x),
         to_string(w), to_string(inputs[2]));
  if (x.rank() < 3 || w.rank() != x.rank() ||
      !std::equal(w.shape.begin() + 2, w.shape.end(), window.kernel.begin(), window.kernel.end()))
    fail("cannot convolve {} with weights {} and kernel {}", to_string(x), to_string(w), to_string(window.kernel));
  if (groups < 1 || w.shape[0] % groups != 0)
    fail("the {} filters of weights {} cannot form {} groups", w.shape[0], to_string(w), groups);
  if (x.shape[1] % groups != 0 || x.shape[1] / groups != w.shape[1])
    fail("the input {} has {} channels, but weights {} take {} for each of {} group(s)", to_string(x), x.shape[1],
         to_string(w), w.shape[1], groups);
  if (inputs[2].shape != (integers ? Shape{2, w.shape[0]} : Shape{w.shape[0]}))
    fail("the bias {} does not match the {} filters of weights {}", to_string(inputs[2]), w.shape[0], to_string(w));

  std::vector<TensorType> parts(std::max<size_t>(splits.size(), 1),
                                {real_type(*this, x.dtype), window.output_shape(x.shape, w.shape[0])});
  for (size_t i = 0; i < quantizers.size(); ++i) parts[i].dtype = quantizers[i].dtype;
  for (size_t i = 0; i < splits.size(); ++i) parts[i].shape[1] = splits[i];
  if (row_width != 0) parts[0].shape = as_rows(Layout::dense(parts[0].shape)).shape;
  return parts;
}

void Conv::reference(Tensors inputs, Tensors outputs) const {
  std::vector<double> x = inputs[0].doubles();
  for (double& element : x) element -= zero;
  const std::vector<double> w = inputs[1].doubles();
  const std::vector<double> bias = inputs[2].doubles();
  const int64_t filters = inputs[1].shape()[0];
  const int64_t depth = inputs[1].shape()[1];
  const Shape shape = window.output_shape(inputs[0].shape(), filters);
  const Shape from(inputs[0].shape().begin() + 2, inputs[0].shape().end());
  const Shape to(shape.begin() + 2, shape.end());
  const int64_t in_plane = element_count(from);
  const int64_t out_plane = element_count(to);
  const int64_t taps = window.taps();
  const int64_t stride = window.strides.back();
  const std::vector<Run> runs = runs_of(window, from, to);

  std::vector<double> y(element_count(shape));
  for (int64_t plane = 0; plane < shape[0] * filters; ++plane) {
    const int64_t filter = plane % filters;
    const int64_t group = plane / (filters / groups);  // Counting on through the batch.
    double* sums = y.data() + plane * out_plane;
    const double scale = is_byte(inputs[0].dtype()) ? bias[filters + filter] : 1;
    std::fill_n(sums, out_plane, bias[filter]);
    for (int64_t c = 0; c < depth; ++c) {
      for (const Run& run : runs) {
        const double weight = w[(filter * depth + c) * taps + run.tap] * scale;
        const double* source = &x[(group * depth + c) * in_plane + run.input];
        for (int64_t i = 0; i < run.count; ++i) sums[run.output + i] += weight * source[i * stride];
      }
    }
  }

  const Tensor result = Tensor::from_doubles({real_type(*this, inputs[0].dtype()), shape}, y);
  if (row_width != 0) {
    copy_strided(result.data(), as_rows(Layout::dense(shape)), outputs[0].data(), Layout::dense(outputs[0].shape()),
                 size_of(result.dtype()));
    return apply_epilogue(epilogue, outputs[0], inputs.subspan(kOperands));
  }
  apply_epilogue(epilogue, result, inputs.subspan(kOperands));
  int64_t first = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor part = quantizers.empty() ? outputs[i] : Tensor({result.dtype(), outputs[i].shape()});
    copy_strided(result.data(), Layout::dense(shape).sliced(1, first, part.shape()[1]), part.data(),
                 Layout::dense(part.shape()), size_of(part.dtype()));
    if (!quantizers.empty()) Quantize{quantizers[i]}.reference({&part, 1}, outputs.subspan(i, 1));
    first += part.shape()[1];
  }
}

}  // namespace planish
