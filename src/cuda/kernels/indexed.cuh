// Scatter and RoiAlign: ops whose data says where to write or to sample.
#pragma once

#include "expression.cuh"
#include "indexed.h"

namespace planish::cuda {

// A warp owns part of one row, and looks through all the updates for those that land on it. So they apply in order,
// with no atomics.
template <class Config>
struct Scatter {
  using Params = ScatterParams;
  using Output = typename Config::Output;
  using Number = Computed<Output>;
  static constexpr int kThreads = kIndexedThreads, kCtasPerSm = 1;

  PLANISH_DEVICE static Number combine(Number old, Number update) {
    if constexpr (Config::kKind == 0) return update;
    if constexpr (Config::kKind == 1) return Number(old + update);
    if constexpr (Config::kKind == 2) return Number(old * update);
    return old != old || (Config::kKind == 3 ? old > update : old < update) ? old : update;
  }

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const int parts = divide_up(p.width, kScatterColumns), lane = threadIdx.x % 32;
    const int warp = blockIdx.x * (kThreads / 32) + threadIdx.x / 32, row = warp / parts;
    const int first = warp % parts * kScatterColumns + lane, end = min(first - lane + kScatterColumns, p.width);
    begin_turn(turn);
    if (row >= p.rows) return;
    Output* result = global<Output>(p.output) + i64{row} * p.width;
    const auto* data = global<typename Config::Data>(p.inputs[0]) + i64{row} * p.width;
#pragma unroll 1
    for (int column = first; column < end; column += 32) result[column] = convert<Output>(widen(data[column]));
#pragma unroll 1
    for (int base = 0; base < p.updates; base += 32) {
      const i64 target = global<i64>(p.inputs[1])[min(base + lane, p.updates - 1)];
#pragma unroll 1
      for (u32 hits = __ballot_sync(~0u, target == row && base + lane < p.updates); hits != 0; hits &= hits - 1) {
        const auto* update = global<typename Config::Update>(p.inputs[2]) + i64{base + __ffs(hits) - 1} * p.width;
#pragma unroll 1
        for (int column = first; column < end; column += 32)
          result[column] = convert<Output>(combine(widen(result[column]), widen(update[column])));
      }
    }
  }
};

// The mean of bilinear samples, with a thread for each element of the result.
template <class Config>
struct RoiAlign {
  using Params = RoiAlignParams;
  using Output = typename Config::Output;
  static constexpr int kThreads = kIndexedThreads, kCtasPerSm = 1, kMostSamples = 1 << 12;

  struct Tap {
    int below, above;
    float fraction;
    bool inside;
  };

  // One cell's samples along one axis.
  struct Samples {
    float start, size;
    int cell, count, extent;

    PLANISH_DEVICE Samples(const Params& p, const typename Config::Regions* region, int axis, int index) {
      const float shift = p.half_pixel ? 0.5f : 0.0f;
      start = __fmul_rn(widen(region[1 - axis]), p.scale) - shift;
      const float length = __fmul_rn(widen(region[3 - axis]), p.scale) - shift - start;
      size = __fdiv_rn(p.half_pixel ? length : fmaxf(length, 1), p.cells[axis]);
      cell = index;
      count = min(p.samples > 0 ? p.samples : __float2int_ru(size), kMostSamples);
      extent = p.extents[axis];
    }

    PLANISH_DEVICE Tap tap(int sample) const {
      const float at = start + size * (cell + (sample + 0.5f) / count);
      const float clamped = fminf(fmaxf(at, 0), extent - 1);
      const int below = int(clamped);
      return {below, min(below + 1, extent - 1), clamped - below, at >= -1 && at <= extent};
    }
  };

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const int element = blockIdx.x * kThreads + threadIdx.x, plane = element / (p.cells[0] * p.cells[1]);
    begin_turn(turn);
    if (element >= p.count) return;
    const auto* region = global<typename Config::Regions>(p.inputs[1]) + 4 * (plane / p.channels);
    const i64 image = min(max(global<i64>(p.inputs[2])[plane / p.channels], i64{0}), i64{p.images - 1});
    const auto* pixels = global<typename Config::Data>(p.inputs[0]) +
                         (image * p.channels + plane % p.channels) * p.extents[0] * p.extents[1];
    const Samples rows(p, region, 0, element / p.cells[1] % p.cells[0]), columns(p, region, 1, element % p.cells[1]);
    float sum = 0;
#pragma unroll 1
    for (int i = 0; i < rows.count; ++i) {
      const Tap y = rows.tap(i);
#pragma unroll 1
      for (int j = 0; j < (y.inside ? columns.count : 0); ++j) {
        const Tap x = columns.tap(j);
        const auto along = [&](int row) {
          const auto* line = pixels + row * p.extents[1];
          return widen(line[x.below]) * (1 - x.fraction) + widen(line[x.above]) * x.fraction;
        };
        const float value = along(y.below) * (1 - y.fraction) + along(y.above) * y.fraction;
        sum += x.inside ? value : 0;
      }
    }
    global<Output>(p.output)[element] = convert<Output>(sum / (max(rows.count, 1) * max(columns.count, 1)));
  }
};

}  // namespace planish::cuda
