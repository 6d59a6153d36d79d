// Convolutions and matrix products of any shape and type, on any GPU, without tensor cores.
#pragma once

#include "problem.cuh"

namespace planish::cuda {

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
