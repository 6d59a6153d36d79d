// A network's first convolution, straight from an image of at most four channels in any layout, on mma.sync.
//
// A CTA stages the patch that its outputs read in shared memory, as pixels of four 16-bit channels. One step of depth
// 16 is then four taps: lane q of each four holds tap q, and a row of its A fragment is one 8-byte load.
#pragma once

#include "epilogue.cuh"
#include "ptx_mma.cuh"

namespace planish::cuda {

template <class Config>
class Stem {
  static constexpr StemTiling kTiling = Config::kTiling;
  static constexpr int kWidth = kTiling.width, kSteps = kTiling.steps(), kSegments = StemTiling::kSegments;
  static constexpr int kPatchW = kTiling.patch_w(), kPatchPixels = kPatchW * kTiling.patch_h();
  static constexpr int kWeightVectors = kTiling.weight_bytes() / 16;
  using Input = typename Config::Input;
  using Narrow = typename Config::Narrow;
  using End = Epilogue<Config>;

 public:
  using Params = StemParams;
  static constexpr int kThreads = 32 * kTiling.warps, kCtasPerSm = 640 / kThreads;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    u32 n = blockIdx.x;
    const int left = p.tile_columns.peel(n) * kTiling.columns, top = p.tile_rows.peel(n) * kTiling.rows;
    const uint4* weights = global<uint4>(p.weights) + blockIdx.y * kWeightVectors;
#pragma unroll 4
    for (int i = threadIdx.x; i < kWeightVectors; i += kThreads) shared_memory<uint4>()[i] = weights[i];
    begin_turn(turn);
    stage_patch(p, left, top, n);
    __syncthreads();
#pragma unroll 1
    for (int first = threadIdx.x / 32 * kSegments; first < kTiling.rows * kTiling.columns / 16;
         first += kTiling.warps * kSegments) {
#pragma unroll 1
      for (int pass = 0; pass < kTiling.passes; ++pass) compute(p, left, top, n, first, pass);
    }
  }

 private:
  PLANISH_DEVICE static uint2* patch() { return shared_memory<uint2>() + 2 * kWeightVectors; }

  PLANISH_DEVICE static void stage_patch(const Params& p, int left, int top, u32 n) {
    constexpr int kRounds = divide_up(kPatchPixels, kThreads), kBatch = divide_up(kRounds, divide_up(kRounds, 12));
    const Geometry& g = p.geometry;
    const Input* image = global<Input>(p.input.address) + n * p.input.n;
#pragma unroll 1
    for (u32 round = 0; round < kRounds; round += kBatch) {
      Input pixels[kBatch][4] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const u32 index = (round + i) * kThreads + threadIdx.x;
        const int x = left * kTiling.stride_x - g.x.pad + index % kPatchW;
        const int y = top * kTiling.stride_y - g.y.pad + index / kPatchW;
        const bool inside = (index < kPatchPixels) & (u32(x) < g.x.in) & (u32(y) < g.y.in);
        const int offset = x * int(p.input.x) + y * int(p.input.y);  // The host knows that an image is small enough.
#pragma unroll
        for (int c = 0; c < kTiling.channels; ++c)
          if (inside) pixels[i][c] = image[offset + c * int(p.input.channel)];
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const u32 index = (round + i) * kThreads + threadIdx.x;
        const auto pair = [&](int c) { return pack_pair<Narrow>(widen(pixels[i][c]), widen(pixels[i][c + 1])); };
        if (index < kPatchPixels) patch()[index] = {pair(0), pair(2)};
      }
    }
  }

  // Taps past the last have no weight, and read the first again.
  static constexpr int tap_offset(int tap) {
    return tap < kTiling.taps_x * kTiling.taps_y ? tap / kTiling.taps_x * kPatchW + tap % kTiling.taps_x : 0;
  }

  // Segments [first, first + kSegments) of the tile, for 4 * kWidth filters.
  PLANISH_DEVICE static void compute(const Params& p, int left, int top, u32 n, u32 first, int pass) {
    const u32 lane = threadIdx.x % 32, quad = lane % 4;
    const auto x_of = [&](int segment) { return (first + segment) % (kTiling.columns / 16) * 16 + lane / 4; };
    const auto y_of = [&](int segment) { return (first + segment) / (kTiling.columns / 16); };
    const int channel = ((blockIdx.y * kTiling.passes + pass) * 4 + quad) * kWidth;
    const auto bias = Vector<float, kWidth>::load(p.bias + channel * sizeof(float), true);

    float sums[kSegments][2 * kWidth] = {};
    const uint4* weights = shared_memory<uint4>() + pass * kSteps * kWidth * 8 + lane;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int tap = quad < 2 ? (quad == 0 ? tap_offset(4 * step) : tap_offset(4 * step + 1))
                               : (quad == 2 ? tap_offset(4 * step + 2) : tap_offset(4 * step + 3));
#pragma unroll
      for (int segment = 0; segment < kSegments; ++segment) {
        const uint2* a = patch() + y_of(segment) * kTiling.stride_y * kPatchW + x_of(segment) * kTiling.stride_x + tap;
#pragma unroll
        for (int pair = 0; pair < kWidth / 4; ++pair) {
          const uint4 b = weights[(step * kWidth / 4 + pair) * 32];
          warp_mma<Narrow>(sums[segment] + 8 * pair, a[0], a[8 * kTiling.stride_x], b.x, b.y);
          warp_mma<Narrow>(sums[segment] + 8 * pair + 4, a[0], a[8 * kTiling.stride_x], b.z, b.w);
        }
      }
    }

    const Geometry& g = p.geometry;
#pragma unroll
    for (int i = 0; i < 2 * kSegments; ++i) {
      const int segment = i / 2, half = i % 2, x = left + x_of(segment) + 8 * half, y = top + y_of(segment);
      const Pixel pixel{(n * g.y.out + y) * g.x.out + x, x < g.x.out && y < g.y.out};
      float results[kWidth];
#pragma unroll
      for (int c = 0; c < kWidth; ++c) results[c] = sums[segment][c / 2 * 4 + 2 * half + c % 2] + bias[c];
      End::finish(p.epilogue, pixel, channel, results, End::prefetch(p.epilogue, pixel, channel));
    }
  }
};

}  // namespace planish::cuda
