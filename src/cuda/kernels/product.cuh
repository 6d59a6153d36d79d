// Convolutions and matrix products of any shape and type, on any GPU, without tensor cores.
//
// Both are a batch of products. A problem says where the elements of its two factors lie and what becomes of a sum;
// it splits an index in two (Row, Depth) so that a thread can work out once what it uses many times.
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
  using Depth = Row;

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
    return {offset(p_.input, x, y, z, 0, channel), x, y, z};
  }

  PLANISH_DEVICE Sum left(const Row& row, const Depth& depth, bool valid) const {
    const Geometry& g = p_.geometry;
    valid &= (u32(row.x + depth.x) < g.x.in) & (u32(row.y + depth.y) < g.y.in) & (u32(row.z + depth.z) < g.z.in);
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
    Sum sums[Config::kWidth];
#pragma unroll
    for (int i = 0; i < Config::kWidth; ++i)
      sums[i] = products[i] + widen(global<typename Config::Bias>(p_.bias)[(filter + i) * p_.bias_stride]);
    const Pixel pixel{row, true};
    Epilogue<Config>::finish(p_.epilogue, pixel, filter, sums, Epilogue<Config>::prefetch(p_.epilogue, pixel, filter));
  }

 private:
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

 private:
  template <class T>
  PLANISH_DEVICE T& at(int index, u32 row, u32 column) const {
    const Strided& operand = p_.loop.operands[index];
    return element_at<T>(operand, first_.of[index] + column * operand.strides[0] + row * operand.strides[1]);
  }

  const Params& p_;
  const Offsets<3 + sizeof...(Operands)> first_;
};

template <class Config>
using ProblemOf = If<Config::kConv, ConvProblem<Config>, MatMulProblem<Config>>;

// A thread for each result: for groups too narrow to fill a tile.
template <class Config>
struct DirectProduct {
  using Problem = ProblemOf<Config>;
  using Params = typename Problem::Params;
  static constexpr int kThreads = kProductThreads, kCtasPerSm = 1;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    begin_turn(turn);
    u32 index = blockIdx.x * kThreads + threadIdx.x;
    if (index >= p.extents.results) return;
    const u32 column = p.extents.column_tiles.peel(index);
    const u32 batches = p.extents.results / (p.extents.rows * p.extents.columns), m = index / batches;
    const Problem problem(p, index % batches);
    const auto row = problem.row(m);
    typename Problem::Sum sum = 0;
    for (u32 k = 0; k < p.extents.depth; ++k)
      sum += problem.left(row, problem.depth(k), true) * problem.right(k, column);
    problem.finish(m, column, &sum);
  }
};

// A CTA computes a tile of kTileM x kTileN, and a thread kRows x 4 of it. Slices of both factors pass through two
// buffers of shared memory, depth outermost; the next one waits in registers while this one is multiplied.
template <class Config>
struct TiledProduct {
  using Problem = ProblemOf<Config>;
  using Params = typename Problem::Params;
  using Sum = typename Problem::Sum;
  static constexpr int kThreads = kProductThreads, kCtasPerSm = sizeof(Sum) == 4 ? 2 : 1;
  static constexpr int kTileM = Config::kTileM, kTileN = Config::kTileN, kDepth = kProductDepth;
  static constexpr int kRows = kTileM * kTileN / 4 / kThreads;
  static constexpr int kLeftLoads = kTileM * kDepth / kThreads, kRightLoads = kTileN * kDepth / kThreads;

  template <int kCount>
  struct alignas(min_of(16, kCount * sizeof(Sum))) Run {
    Sum values[kCount];
  };
  struct Slices {
    Sum left[kDepth][kTileM + kProductPadding];
    Sum right[kDepth][kTileN + kProductPadding];
  };

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const ProductExtents& extents = p.extents;
    u32 batch = blockIdx.x;
    const u32 first_column = extents.column_tiles.peel(batch) * kTileN;
    const u32 first_row = extents.row_tiles.peel(batch) * kTileM;
    const Problem problem(p, batch);

    // Neighbouring threads load along the depth of the left factor, and along the columns of the right one.
    const auto left_row = [](int i) { return (threadIdx.x + i * kThreads) / kDepth; };
    const auto right_depth = [](int i) { return (threadIdx.x + i * kThreads) / kTileN; };
    const u32 left_depth = threadIdx.x % kDepth, right_column = threadIdx.x % kTileN;
    typename Problem::Row rows[kLeftLoads];
#pragma unroll
    for (int i = 0; i < kLeftLoads; ++i) rows[i] = problem.row(min(first_row + left_row(i), extents.rows - 1));
    const u32 column = min(first_column + right_column, extents.columns - 1);

    Sum left[kLeftLoads], right[kRightLoads];
    const auto fetch = [&](u32 k) {
      const auto depth = problem.depth(k + left_depth);
#pragma unroll
      for (int i = 0; i < kLeftLoads; ++i) left[i] = problem.left(rows[i], depth, k + left_depth < extents.depth);
#pragma unroll
      for (int i = 0; i < kRightLoads; ++i)
        right[i] = k + right_depth(i) < extents.depth ? problem.right(k + right_depth(i), column) : 0;
    };

    const u32 own_row = threadIdx.x / (kTileN / 4) * kRows, own_column = threadIdx.x % (kTileN / 4) * 4;
    Sum sums[kRows][4] = {};
    begin_turn(turn);
    fetch(0);
    for (u32 k = 0; k < extents.depth; k += kDepth) {
      Slices& slices = shared_memory<Slices>()[k / kDepth % 2];
#pragma unroll
      for (int i = 0; i < kLeftLoads; ++i) slices.left[left_depth][left_row(i)] = left[i];
#pragma unroll
      for (int i = 0; i < kRightLoads; ++i) slices.right[right_depth(i)][right_column] = right[i];
      __syncthreads();
      fetch(k + kDepth);
#pragma unroll
      for (int d = 0; d < kDepth; ++d) {
        const auto a = reinterpret_cast<const Run<kRows>&>(slices.left[d][own_row]);
        const auto b = reinterpret_cast<const Run<4>&>(slices.right[d][own_column]);
#pragma unroll
        for (int i = 0; i < kRows * 4; ++i) sums[i / 4][i % 4] += a.values[i / 4] * b.values[i % 4];
      }
    }

#pragma unroll
    for (int i = 0; i < kRows * 4; i += Config::kWidth) {
      const u32 m = first_row + own_row + i / 4, n = first_column + own_column + i % 4;
      if (m < extents.rows && n < extents.columns) problem.finish(m, n, &sums[i / 4][i % 4]);
    }
  }
};

}  // namespace planish::cuda
