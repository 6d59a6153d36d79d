// A network's first convolution, straight from an image of at most four channels in any layout, on mma.sync.
//
// A CTA stages the patch that a tile of outputs reads in shared memory, as pixels of four 16-bit channels. One step of
// depth 16 is then four taps, and each 16-byte row that ldmatrix loads is two of them. For tf32, halve both.
// Meanwhile the patch of its next tile is on the way to its registers.
#pragma once

#include "epilogue.cuh"
#include "ptx_mma.cuh"

namespace planish::cuda {

template <class Config>
class Stem {
  static constexpr StemTiling kTiling = Config::kTiling;
  static constexpr int kWidth = kTiling.width, kSteps = kTiling.steps(), kSegments = StemTiling::kSegments;
  static constexpr int kPatchW = kTiling.patch_w(), kPieces = kTiling.best_pieces(), kRounds = kTiling.rounds(kPieces);
  static constexpr int kLanes = kTiling.lanes(kPieces), kRowsPerRound = kTiling.rows_per_round(kPieces);
  static constexpr int kRun = kTiling.run, kShiftedCopy = kTiling.copy_bytes() / 8 - 1;
  static constexpr int kWeightVectors = kTiling.weight_bytes() / 16;
  using Input = typename Config::Input;
  using Factor = typename Config::Factor;
  using Staged = If<kNarrow<Factor>, uint2, uint4>;  // A pixel.
  using End = Epilogue<Config>;

  using Pixels = Input[kRounds][kPieces][4];

 public:
  using Params = StemParams;
  static constexpr int kThreads = 32 * kTiling.warps, kCtasPerSm = kTiling.ctas_per_sm;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    Copy copies[divide_up(kWeightVectors, kThreads)];
    const auto for_each_copy = [&](auto body) {
#pragma unroll
      for (int i = 0; i < divide_up(kWeightVectors, kThreads); ++i)
        if (const u32 vector = i * kThreads + threadIdx.x; vector < kWeightVectors)
          body(copies[i], __cvta_generic_to_shared(shared_memory<uint4>() + vector), vector);
    };
    for_each_copy([&](Copy& copy, u32 to, u32 vector) {
      copy.start(to, {p.weights + 16 * (blockIdx.y * kWeightVectors + vector), 8});
    });
    Copy::commit();
    begin_turn(turn);
    Pixels pixels;
    fetch(p, Corner(p, blockIdx.x), pixels);
    for_each_copy([](Copy& copy, u32 to, u32) { copy.finish(to); });
    Copy::wait<0>();

#pragma unroll 1
    for (u32 tile = blockIdx.x; tile < p.tiles; tile += gridDim.x) {
      stage(pixels);
      __syncthreads();
      if (tile + gridDim.x < p.tiles) fetch(p, Corner(p, tile + gridDim.x), pixels);
      const Corner corner(p, tile);
#pragma unroll 1
      for (int first = threadIdx.x / 32 * kSegments; first < kTiling.rows * kTiling.columns / 16;
           first += kTiling.warps * kSegments) {
#pragma unroll 1
        for (int pass = 0; pass < kTiling.passes; ++pass) compute(p, corner, first, pass);
      }
      __syncthreads();
    }
  }

 private:
  // The first output of a tile.
  struct Corner {
    int x, y, n;

    PLANISH_DEVICE Corner(const Params& p, u32 tile)
        : x(p.tile_columns.peel(tile) * kTiling.columns), y(p.tile_rows.peel(tile) * kTiling.rows), n(tile) {}
  };

  PLANISH_DEVICE static Staged* patch() { return shared_memory<Staged>() + kRun * kWeightVectors; }

  // Calls body(round, piece, x, y, whether that lies in the patch) for this thread's pixels.
  template <class Body>
  PLANISH_DEVICE static void for_each_pixel(Body body) {
    const int lane = threadIdx.x % kLanes, row = threadIdx.x / kLanes;
#pragma unroll
    for (int i = 0; i < kRounds * kPieces; ++i) {
      const int round = i / kPieces, piece = i % kPieces;
      body(
          round, piece, lane + piece * kLanes, row + round * kRowsPerRound,
          (lane < kPatchW - piece * kLanes) & (row < min_of(kRowsPerRound, kTiling.patch_h() - round * kRowsPerRound)));
    }
  }

  PLANISH_DEVICE static void fetch(const Params& p, Corner corner, Pixels& pixels) {
    const Geometry& g = p.geometry;
    const int left = corner.x * kTiling.stride_x - g.x.pad, top = corner.y * kTiling.stride_y - g.y.pad;
    u64 planes[kTiling.channels];
#pragma unroll
    for (int c = 0; c < kTiling.channels; ++c) {
      planes[c] = p.input.address + (corner.n * p.input.n + c * p.input.channel) * i64(sizeof(Input));
      asm("" : "+l"(planes[c]));  // Or each load would work it out again.
    }
    const int step = Config::kAdjacent ? 1 : int(p.input.x);  // The host knows that an image is small enough.
    for_each_pixel([&](int round, int piece, int x, int y, bool used) {
      const bool inside = used & (u32(left + x) < g.x.in) & (u32(top + y) < g.y.in);
      const int start = (left + x - piece * kLanes) * step + (top + y) * int(p.input.y);
#pragma unroll
      for (int c = 0; c < 4; ++c)
        pixels[round][piece][c] =
            c < kTiling.channels ? load_if(inside, global<Input>(planes[c]) + start + piece * kLanes * step) : Input{};
    });
  }

  PLANISH_DEVICE static void stage(const Pixels& pixels) {
    for_each_pixel([&](int round, int piece, int x, int y, bool used) {
      const Input* c = pixels[round][piece];
      const float wide[] = {widen(c[0]), widen(c[1]), widen(c[2]), widen(c[3])};
      const auto [w] = Vector<Factor, 4>::of(wide);
      Staged pixel;
      if constexpr (kNarrow<Factor>) {
        pixel = {w[0], w[1]};
      } else {
        pixel = as_factors<Factor>({w[0], w[1], w[2], w[3]});
      }
      if (used) patch()[y * kPatchW + x] = pixel;
      if (used && kTiling.copies() > 1) patch()[kShiftedCopy + y * kPatchW + x] = pixel;
    });
  }

  // Taps past the last have no weight, and read the first again.
  static constexpr int tap_offset(int tap) {
    constexpr int kRow = kTiling.padded_taps_x();
    return tap < kRow * kTiling.taps_y ? tap / kRow * kPatchW + tap % kRow : 0;
  }

  // Segments [first, first + kSegments) of the tile, for 4 * kWidth filters.
  PLANISH_DEVICE static void compute(const Params& p, Corner corner, u32 first, int pass) {
    const u32 lane = threadIdx.x % 32, quad = lane % 4;
    const auto x_of = [&](int segment) { return (first + segment) % (kTiling.columns / 16) * 16; };
    const auto y_of = [&](int segment) { return (first + segment) / (kTiling.columns / 16); };
    const int channel = ((blockIdx.y * kTiling.passes + pass) * 4 + quad) * kWidth;
    const auto bias = Vector<float, kWidth>::load(p.bias + channel * sizeof(float), true);

    float sums[kSegments][2 * kWidth] = {};
    const uint4* weights = shared_memory<uint4>() + pass * kSteps * kWidth * 8 + lane;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int tap = 2 * kRun * step;
      const int taps = tap_offset(tap) + int(lane / 16) * (tap_offset(tap + kRun) - tap_offset(tap));
#pragma unroll
      for (int segment = 0; segment < kSegments; ++segment) {
        const int x = (x_of(segment) + lane % 16) * kTiling.stride_x;
        const int pixel = y_of(segment) * kTiling.stride_y * kPatchW + x + (x & (kRun - 1)) * kShiftedCopy;
        const uint4 a = load_matrices<false>(u32(__cvta_generic_to_shared(patch())) + 16 / kRun * (pixel + taps));
#pragma unroll
        for (int pair = 0; pair < kWidth / 4; ++pair) {
          const uint4 b = weights[(step * kWidth / 4 + pair) * 32];
          warp_mma<Factor>(sums[segment] + 8 * pair, a, b.x, b.y);
          warp_mma<Factor>(sums[segment] + 8 * pair + 4, a, b.z, b.w);
        }
      }
    }

    const Geometry& g = p.geometry;
#pragma unroll
    for (int i = 0; i < 2 * kSegments; ++i) {
      const int segment = i / 2, half = i % 2, x = corner.x + x_of(segment) + 8 * half + lane / 4,
                y = corner.y + y_of(segment);
      const Pixel pixel{(u32(corner.n) * g.y.out + y) * g.x.out + x, x < g.x.out && y < g.y.out};
      float results[kWidth];
#pragma unroll
      for (int c = 0; c < kWidth; ++c) results[c] = sums[segment][c / 2 * 4 + 2 * half + c % 2] + bias[c];
      End::finish(p.epilogue, pixel, channel, results, End::prefetch(p.epilogue, pixel, channel));
    }
  }
};

}  // namespace planish::cuda
