// Convolutions and matrix products, each as a batch of products of [rows, depth] by [depth, columns].
//
// A problem says where the elements of its two factors lie and what becomes of a sum. It splits an index of the left
// factor in two, a Row and a Depth, so that a thread can work out once what it uses many times.
#pragma once

#include "epilogue.cuh"
#include "loop.cuh"

namespace planish::cuda {

// Rows are output pixels, columns the filters of one group, and the depth runs over taps and, within each, channels.
template <class Config>
class ConvProblem {
 public:
  using Params = ConvParams;
  using Sum = typename Config::Sum;
  struct Row {
    i64 offset;
    int x, y, z;
  };
  struct Depth : Row {
    int channel;
  };

  PLANISH_DEVICE ConvProblem(const Params& p, u32 group) : p_(p), group_(group) {}

  PLANISH_DEVICE Row row(u32 pixel) const {
    const Position at(p_.epilogue, pixel);
    const Geometry& g = p_.geometry;
    const int x = at.x * g.x.stride - g.x.pad, y = at.y * g.y.stride - g.y.pad, z = at.z * g.z.stride - g.z.pad;
    return {offset(p_.input, x, y, z, at.n, group_ * p_.group_channels.value), x, y, z};
  }

  PLANISH_DEVICE Depth depth(u32 k) const {
    const Geometry& g = p_.geometry;
    const int channel = p_.group_channels.peel(k);
    const int x = p_.taps_x.peel(k) * g.x.dilation, y = p_.taps_y.peel(k) * g.y.dilation, z = k * g.z.dilation;
    return {{offset(p_.input, x, y, z, 0, channel), x, y, z}, channel};
  }

  PLANISH_DEVICE Sum left(const Row& row, const Depth& depth, bool valid) const {
    valid &= inside(row, depth);
    return valid ? widen(global<typename Config::Input>(p_.input.address)[row.offset + depth.offset]) : 0;
  }

  PLANISH_DEVICE Sum right(u32 k, u32 column) const {
    const auto* weights = global<typename Config::Weight>(p_.weights.address);
    if constexpr (Config::kPacked)
      return widen(weights[u64(group_ * p_.extents.depth + k) * p_.extents.columns + column]);
    const int channel = p_.group_channels.peel(k), x = p_.taps_x.peel(k), y = p_.taps_y.peel(k);
    return widen(weights[offset(p_.weights, x, y, k, group_ * p_.extents.columns + column, channel)]);
  }

  PLANISH_DEVICE void finish(u32 row, u32 column, const Sum* products) const {
    const int filter = group_ * p_.extents.columns + column;
    const auto* bias = global<typename Config::Bias>(p_.bias);
    If<kReal<Sum>, Sum, float> sums[Config::kWidth];
#pragma unroll
    for (int i = 0; i < Config::kWidth; ++i) {
      if constexpr (kReal<Sum>) {
        sums[i] = products[i] + widen(bias[(filter + i) * p_.bias_stride]);
      } else {
        sums[i] = fmaf(products[i], bias[filter + i + p_.bias_stride], bias[filter + i]);
      }
    }
    const Pixel pixel{row, true};
    Epilogue<Config>::finish(p_.epilogue, pixel, filter, sums, Epilogue<Config>::prefetch(p_.epilogue, pixel, filter));
  }

 protected:
  PLANISH_DEVICE bool inside(const Row& row, const Depth& depth) const {
    const Geometry& g = p_.geometry;
    return (u32(row.x + depth.x) < g.x.in) & (u32(row.y + depth.y) < g.y.in) & (u32(row.z + depth.z) < g.z.in);
  }

  PLANISH_DEVICE static i64 offset(const Image& image, int x, int y, int z, int n, int channel) {
    return x * image.x + y * image.y + z * image.z + n * image.n + channel * image.channel;
  }

  const Params& p_;
  const u32 group_;
};

template <class Config, class = typename Config::Operands>
class MatMulProblem;

template <class Config, class... Operands>
class MatMulProblem<Config, List<Operands...>> {
 public:
  using Params = MatMulParams;
  using Sum = typename Config::Sum;
  using Row = u32;
  using Depth = u32;

  PLANISH_DEVICE MatMulProblem(const Params& p, u32 matrix) : p_(p), first_(p.loop, matrix, 2) {}

  PLANISH_DEVICE Row row(u32 m) const { return m; }
  PLANISH_DEVICE Depth depth(u32 k) const { return k; }
  PLANISH_DEVICE Sum left(u32 m, u32 k, bool valid) const {
    return valid ? widen(at<typename Config::Left>(1, m, k)) : 0;
  }
  PLANISH_DEVICE Sum right(u32 k, u32 n) const { return widen(at<typename Config::Right>(2, k, n)); }

  PLANISH_DEVICE void finish(u32 m, u32 n, const Sum* product) const {
    using Output = typename Config::Output;
    const Computed<Output> sum = *product + widen(global<typename Config::Bias>(p_.bias)[n * p_.bias_stride]);
    at<Output>(0, m, n) =
        convert<Output>(Config::apply(sum, widen(at<typename Operands::Type>(Operands::kIndex, m, n))...));
  }

 protected:
  template <class T>
  PLANISH_DEVICE T& at(int index, u32 row, u32 column) const {
    const Strided& operand = p_.loop.operands[index];
    return element_at<T>(operand, first_.of[index] + column * operand.strides[0] + row * operand.strides[1]);
  }

  const Params& p_;
  const Offsets<3 + sizeof...(Operands)> first_;
};

}  // namespace planish::cuda
