// Convolutions and matrix products of 8-bit integers, 16-bit floats or tf32 on mma.sync: any groups, up to three axes.
//
// Slices of both factors pass through a ring in shared memory as rows of 128 bytes, whose eight vectors are
// permuted by the row's number so that neither the copies nor ldmatrix meet bank conflicts.
#pragma once

#include "problem.cuh"
#include "ptx_mma.cuh"

namespace planish::cuda {

// The first `count` elements of the vector at an address. A stray byte after an odd count meets a weight of zero.
template <class T>
PLANISH_DEVICE Span span_of(u64 address, int count) {
  return {address, (min(int(16 / sizeof(T)), count) * int(sizeof(T)) + 1) / 2};
}

// Each tap's channels are padded to whole vectors, and the weights packed as [filter][tap][channel].
template <class Config>
struct ConvSpans : ConvProblem<Config> {
  using Base = ConvProblem<Config>;
  using Base::Base, Base::group_, Base::p_;
  using Input = typename Config::Input;
  static constexpr int kWidth = Config::kWidth;
  static constexpr bool kTransposed = false;

  PLANISH_DEVICE Span left(const typename Base::Row& row, const typename Base::Depth& depth, u32 k) const {
    const bool valid = this->inside(row, depth) & (k < p_.extents.depth);
    return span_of<Input>(p_.input.address + sizeof(Input) * (row.offset + depth.offset),
                          valid ? p_.geometry.channels - depth.channel : 0);
  }

  PLANISH_DEVICE Span right(u32 k, u32 column) const {
    const ProductExtents& e = p_.extents;
    return {p_.weights.address + sizeof(Input) * (u64(group_ * e.columns + column) * e.depth + k),
            k < e.depth && column < e.columns ? 8 : 0};
  }

  PLANISH_DEVICE void finish(u32 row, u32 column, float (&sums)[kWidth]) const {
    const int filter = group_ * p_.extents.columns + column;
    using Bias = Biases<typename Config::Sum>;
#pragma unroll
    for (int first = 0; first < kWidth; first += 4) {
      float4 parts[sizeof(Bias) / 16];
#pragma unroll
      for (int i = 0; i < sizeof(Bias) / 16; ++i)
        parts[i] = __ldg(global<float4>(p_.bias + (filter + first) / 4 * sizeof(Bias)) + i);
#pragma unroll
      for (int c = first; c < first + 4; ++c) sums[c] = reinterpret_cast<const Bias&>(parts).added_to(sums[c], c);
    }
    const Pixel pixel{row, row < p_.extents.rows && column < p_.extents.columns};
    Epilogue<Config>::finish(p_.epilogue, pixel, filter, sums, Epilogue<Config>::prefetch(p_.epilogue, pixel, filter));
  }
};

// The left factor runs along its depth; the right one along its columns if kTransposed, else along its depth too.
template <class Config>
struct MatMulSpans : MatMulProblem<Config> {
  using Base = MatMulProblem<Config>;
  using Base::Base, Base::p_;
  using Input = typename Config::Left;
  static constexpr int kWidth = 2;
  static constexpr bool kTransposed = Config::kTransposed;

  PLANISH_DEVICE Span span(int operand, u32 row, u32 column, int count) const {
    return span_of<Input>(__cvta_generic_to_global(&this->template at<Input>(operand, row, column)), max(0, count));
  }

  PLANISH_DEVICE Span left(u32 m, u32, u32 k) const { return span(1, m, k, p_.extents.depth - k); }

  PLANISH_DEVICE Span right(u32 k, u32 n) const {
    const int depth = p_.extents.depth - k, columns = p_.extents.columns - n;
    return span(2, k, n, depth <= 0 || columns <= 0 ? 0 : kTransposed ? columns : depth);
  }

  PLANISH_DEVICE void finish(u32 m, u32 n, float (&sums)[kWidth]) const {
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      if (m < p_.extents.rows && n + i < p_.extents.columns) Base::finish(m, n + i, sums + i);
  }
};

template <class Config>
class MmaProduct {
  using Problem = If<Config::kConv, ConvSpans<Config>, MatMulSpans<Config>>;
  static constexpr int kTileM = Config::kTileM, kTileN = Config::kTileN, kStages = Config::kStages;
  static constexpr int kWarpM = kTileM / Config::kWarpsM, kWarpN = kTileN / Config::kWarpsN, kWidth = Problem::kWidth;
  using Input = typename Problem::Input;
  static constexpr int kRun = 16 / sizeof(Input), kDepth = 8 * kRun;  // Elements of a vector, and of a slice.
  static constexpr int kRowBytes = kMmaRowBytes, kStageBytes = (kTileM + kTileN) * kRowBytes;
  static_assert(!Problem::kTransposed || kTileN == kDepth, "a slice has the same shape either way");
  using Sums = typename Config::Sum[kWarpM / 16][kWarpN / 2];

 public:
  using Params = typename Problem::Params;
  static constexpr int kThreads = 32 * Config::kWarpsM * Config::kWarpsN, kCtasPerSm = 1;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const ProductExtents& extents = p.extents;
    u32 batch = blockIdx.x;
    const u32 first_column = extents.column_tiles.peel(batch) * kTileN;
    const u32 first_row = extents.row_tiles.peel(batch) * kTileM;
    const Problem problem(p, batch);

    // A thread copies the same vector of a few rows. Those of the right factor follow those of the left.
    constexpr int kLeftCopies = kTileM * 8 / kThreads, kCopies = (kTileM + kTileN) * 8 / kThreads;
    const u32 vector = threadIdx.x % 8;
    const auto row_of = [](int i) { return threadIdx.x / 8 + i * (kThreads / 8); };
    typename Problem::Row rows[kLeftCopies];
#pragma unroll
    for (int i = 0; i < kLeftCopies; ++i) rows[i] = problem.row(min(first_row + row_of(i), extents.rows - 1));
    Copy copies[kCopies];
    const auto start = [&](u32 slice) {
      const u32 k = slice * kDepth;
      const auto depth = problem.depth(k + kRun * vector);
#pragma unroll
      for (int i = 0; i < kLeftCopies; ++i)
        copies[i].start(address_of(slice, row_of(i), vector), problem.left(rows[i], depth, k + kRun * vector));
#pragma unroll
      for (int i = kLeftCopies; i < kCopies; ++i) {
        const u32 row = row_of(i - kLeftCopies);
        copies[i].start(address_of(slice, row_of(i), vector),
                        Problem::kTransposed
                            ? problem.right(k + row, first_column + 8 * vector)
                            : problem.right(k + kRun * vector, first_column + channel_of_column(row, kWidth)));
      }
    };
    const auto finish = [&](u32 slice) {
#pragma unroll
      for (int i = 0; i < kCopies; ++i) copies[i].finish(address_of(slice, row_of(i), vector));
    };

    const u32 slices = divide_up(extents.depth, kDepth);
    begin_turn(turn);
#pragma unroll 1
    for (u32 slice = 0; slice < kStages - 1; ++slice) {
      if (slice < slices) start(slice), finish(slice);
      Copy::commit();
    }
    const u32 warp = threadIdx.x / 32, top = warp / Config::kWarpsN * kWarpM, left = warp % Config::kWarpsN * kWarpN;
    Sums sums = {};
#pragma unroll 1
    for (u32 slice = 0; slice < slices; ++slice) {
      Copy::wait<kStages - 2>();
      __syncthreads();  // This slice is there, and all have left the one before, whose stage is filled next.
      const u32 next = slice + kStages - 1;
      if (next < slices) start(next);
      Copy::commit();
      multiply(sums, slice, top, left);
      if (next < slices) finish(next);
    }

    const u32 lane = threadIdx.x % 32;
#pragma unroll
    for (int v = 0; v < kWarpN / (4 * kWidth); ++v) {
#pragma unroll
      for (int row = 0; row < kWarpM / 8; ++row) {
        float results[kWidth];
#pragma unroll
        for (int c = 0; c < kWidth; ++c) results[c] = sums[row / 2][2 * kWidth * v + c / 2 * 4 + row % 2 * 2 + c % 2];
        problem.finish(first_row + top + 8 * row + lane / 4, first_column + left + (4 * v + lane % 4) * kWidth,
                       results);
      }
    }
  }

 private:
  PLANISH_DEVICE static u32 address_of(u32 slice, u32 row, u32 vector) {
    const u32 base = __cvta_generic_to_shared(shared_memory<char>());
    return base + slice % kStages * kStageBytes + row * kRowBytes + (vector ^ row % 8) * 16;
  }

  PLANISH_DEVICE static void multiply(Sums& sums, u32 slice, u32 top, u32 left) {
    const u32 lane = threadIdx.x % 32;
#pragma unroll
    for (int k = 0; k < kRowBytes / 2; k += 16) {  // In 16-bit units.
      uint4 a[kWarpM / 16];
#pragma unroll
      for (int m = 0; m < kWarpM / 16; ++m)
        a[m] = as_factors<Input>(
            load_matrices<false>(address_of(slice, top + lane % 16, k / 8 + lane / 16) + 16 * m * kRowBytes));
#pragma unroll
      for (int n = 0; n < kWarpN; n += 16) {
        uint4 b = load_matrices<Problem::kTransposed>(
            Problem::kTransposed
                ? address_of(slice, kTileM + lane % 16, (left + n) / 8 + lane / 16) + k * kRowBytes
                : address_of(slice, kTileM + left + lane / 16 * 8 + lane % 8, k / 8 + lane / 8 % 2) + n * kRowBytes);
        if (!Config::kConv) b = as_factors<Input>(b);  // Weights are packed rounded.
#pragma unroll
        for (int m = 0; m < kWarpM / 16; ++m) {
          warp_mma<Input>(sums[m] + n / 2, a[m], b.x, b.y);
          warp_mma<Input>(sums[m] + n / 2 + 4, a[m], b.z, b.w);
        }
      }
    }
  }
};

}  // namespace planish::cuda
