// Channels-last implicit-GEMM convolution of 8-bit integers, 16-bit floats or tf32, for sm_90a.
//
// A CTA owns tile_n output channels and one pixel tile or, if persistent, a series of them. One
// warp loads input and one loads weights, each through its own mbarrier ring. Consumer warpgroups
// run wgmma with 32-bit accumulators, then the epilogue. K runs over channel chunks and, within each,
// filter taps. Padding is TMA's out-of-bounds fill.
// A small, deep layer has too few tiles to fill the GPU; there a cluster of CTAs may split K.
// conv_sm90.h explains the tiling.
#pragma once

#include "epilogue.cuh"
#include "ring_sm90.cuh"

namespace planish::cuda {

template <class Config>
class Sm90Conv {
  using End = Epilogue<Config>;
  static constexpr Sm90Tiling kTiling = Config::kTiling;
  static constexpr bool kHalo = kTiling.halo();
  static constexpr bool kResident = kTiling.resident();
  static constexpr bool kPersistent = kTiling.persistent;
  static constexpr int kBlocks = kTiling.blocks;
  static constexpr int kTileBlocks = kTiling.tile_blocks();
  static constexpr int kTileN = kTiling.tile_n;
  static constexpr int kTaps = kTiling.taps();
  static constexpr int kLoads = kTiling.loads_per_tile();
  static constexpr int kSteps = kTiling.steps();
  static constexpr int kRowBytes = kTiling.row_bytes();
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kVectors = kTileN / (4 * kWidth);  // Of channels, for each thread and pixel.
  static constexpr int kTeamWarps = 4 * kTiling.groups;
  static constexpr int kConsumerWarps = kTeamWarps * kTiling.teams;

  static constexpr int kSplits = kTiling.splits;

  // Without static shared memory, dynamic shared memory starts here (run() checks).
  // As a constant it folds into every descriptor; as a symbol, ptxas rebuilds it at each use.
  static constexpr u32 kBase = 1024;

 public:
  using Params = Sm90Params;
  static constexpr int kThreads = kTiling.threads(), kCtasPerSm = kTiling.ctas_per_sm;

  PLANISH_DEVICE static void run(const Params& params, Turn turn) {
    if (__cvta_generic_to_shared(shared_memory<char>()) % (1 << 18) != kBase) __trap();
    Sm90Conv(params, turn).dispatch();
  }

 private:
  struct Origin {
    int x, y, n;
  };
  using Sum = SumOf<typename Config::Input>;
  using Accumulators = Sum[kBlocks][kTileN / 2];
  using Pixels = Pixel[2 * kBlocks];
  using Operands = typename End::Loaded[kBlocks][2][kVectors];

  const Params& params_;
  const Turn turn_;
  const u32 warp_ = __shfl_sync(~0U, threadIdx.x / 32, 0);  // The shuffle marks it warp-uniform.
  const u32 split_ = kSplits > 1 ? blockIdx.z : 0;
  // In a cluster, the high bits of an address tell the CTA. Descriptors leave them out.
  const u32 base_ = kSplits > 1 ? __cvta_generic_to_shared(shared_memory<char>()) : kBase;
  const Ring<kTiling.input_stages> inputs_{base_ + kTiling.barrier_offset()};
  const Ring<kTiling.weight_barriers()> weights_{inputs_.address + inputs_.kBytes};
  const u32 issued_ = weights_.address + weights_.kBytes;  // Per team: "the tile before yours has issued its MMAs".
  const u32 received_ = issued_ + 8 * kTiling.teams;       // "The inbox is full".

  PLANISH_DEVICE Sm90Conv(const Params& params, Turn turn) : params_(params), turn_(turn) {}

  PLANISH_DEVICE void dispatch() const {
    if (warp_ == kConsumerWarps && elect_one()) {
      prefetch_map(params_.input_map);
      inputs_.init(kTeamWarps);
      fence_barrier_init();
    } else if (warp_ == kConsumerWarps + 1 && elect_one()) {
      weights_.init(kTeamWarps);
      for (int team = 0; team < kTiling.teams; ++team) barrier_init(issued_ + 8 * team, kTeamWarps);
      if constexpr (kSplits > 1) {
        barrier_init(received_, 1);
        barrier_expect(received_, kTiling.inbox_bytes());
      }
      fence_barrier_init();
    }
    __syncthreads();
    if constexpr (kSplits > 1) cluster_arrive();

    if (warp_ < kConsumerWarps) {
      if constexpr (kTiling.donates_registers())
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kTiling.consumer_registers()));
      if constexpr (kSplits > 1) {
        consume_split();
      } else {
        consume();
      }
    } else {
      if constexpr (kTiling.donates_registers())
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Sm90Tiling::kProducerRegisters));
      if (warp_ == kConsumerWarps && elect_one()) produce_inputs();
      if (warp_ == kConsumerWarps + 1 && elect_one()) produce_weights();
    }
  }

  // ---- Tile schedule: this CTA's i-th tile is number blockIdx.y + i * gridDim.y ----

  PLANISH_DEVICE bool has_tile(u32 i) const {
    return kPersistent ? blockIdx.y + i * gridDim.y < params_.tiles : i == 0;
  }

  PLANISH_DEVICE u32 first_block(u32 i) const {
    const u32 tile = blockIdx.y + i * gridDim.y;
    // Every other layer goes backwards, and so starts on what the one before left in L2.
    return (turn_.odd ? params_.tiles - 1 - tile : tile) * kTileBlocks;
  }

  // Output coordinates of a block's first pixel.
  PLANISH_DEVICE Origin origin_of(u32 block) const {
    constexpr int kSide = kHalo ? kPatchSide : 1;
    const u32 index = kHalo ? block : block * kBlockPixels;
    const u32 row = params_.columns.divide(index), image = params_.rows.divide(row);
    return {int(index - row * params_.columns.value) * kSide, int(row - image * params_.rows.value) * kSide,
            int(image)};
  }

  // Each thread holds two of a block's pixels: accumulator rows lane / 4 and lane / 4 + 8.
  PLANISH_DEVICE Pixel pixel_of(u32 block, int half) const {
    const int group = warp_ % 4 * 2 + half, member = threadIdx.x % 32 / 4;
    if constexpr (kHalo) {
      const Origin origin = origin_of(block);
      const int x = origin.x + member, y = origin.y + group;
      return {u32((origin.n * params_.out_h + y) * params_.out_w + x),
              x < params_.out_w && y < params_.out_h && origin.n < params_.batch};
    } else {
      const u32 index = block * kBlockPixels + group * 8 + member;
      return {index, index < params_.pixels};
    }
  }

  // The first channel of this thread's vector v; see channel_of_column().
  PLANISH_DEVICE static int channel_in_tile(int v) { return (4 * v + threadIdx.x % 4) * kWidth; }
  PLANISH_DEVICE static int channel_of(int v) { return blockIdx.x * kTileN + channel_in_tile(v); }

  PLANISH_DEVICE static const Biases<Sum>* biases_of(int v) {
    const char* first = shared_memory<char>() + kTiling.bias_offset();
    return reinterpret_cast<const Biases<Sum>*>(first) + channel_in_tile(v) / 4;
  }

  // ---- Producers ----

  // Weights are constants, so this warp never waits for the previous layer.
  PLANISH_DEVICE void produce_weights() const {
    // Resident weights arrive a chunk at a time, each in a stage of its own; streamed ones by steps.
    constexpr u32 kPieces = kResident ? kTiling.chunks : kSteps;
    constexpr u32 kBytes = kSteps / kPieces * kTiling.weight_step_bytes(), kBiasBytes = kTiling.bias_bytes();
    const u64 source = params_.weights + u64(blockIdx.x * kSplits + split_) * kPieces * kBytes;

    // The bias rides on the first stage.
    const u32 first = weights_.acquire(0, kBytes + kBiasBytes);
    load_bulk(base_ + kTiling.weight_offset(), source, kBytes, first);
    load_bulk(base_ + kTiling.bias_offset(), params_.bias + blockIdx.x * kBiasBytes, kBiasBytes, first);
#pragma unroll 1
    for (u32 position = 1; kResident ? position < kPieces : has_tile(position / kPieces); ++position)
      load_bulk(base_ + kTiling.weight_offset() + weights_.stage(position) * kBytes,
                source + position % kPieces * kBytes, kBytes, weights_.acquire(position, kBytes));
  }

  PLANISH_DEVICE void produce_inputs() const {
    constexpr int kBlockRows = kHalo ? kTiling.planes() * kTiling.plane_w() * kTiling.plane_h() : kBlockPixels;
    const int first_channel = split_ * kTiling.chunks * kTiling.tile_k;
    for (u32 i = 0, position = 0; has_tile(i); ++i) {
      const u32 block = first_block(i);
      Origin corners[kHalo ? kTileBlocks : 1];
#pragma unroll
      for (int b = 0; b < (kHalo ? kTileBlocks : 1); ++b) corners[b] = input_corner(block + b);
#pragma unroll(kPersistent ? 1 : kLoads)
      for (u32 load = 0; load < kLoads; ++load, ++position) {
        const u32 barrier = inputs_.acquire(position, kTileBlocks * kBlockRows * kRowBytes);
        const u32 target = base_ + inputs_.stage(position) * kTiling.input_stage_bytes();
        if (position == 0) {  // As late as possible: all that follows it adds to the network's latency.
          compute_now(kTiling.mode == InputMode::kMatrix ? block : corners[0].x ^ corners[0].y ^ corners[0].n);
          if (!turn_.independent) wait_for_previous_grid();  // TMA does not read through L1.
        }
        if constexpr (kTiling.mode == InputMode::kMatrix) {
          load_box(target, params_.input_map, barrier, first_channel + load * kTiling.tile_k, block * kBlockPixels);
        } else if constexpr (kTiling.mode == InputMode::kIm2col) {
          const Origin corner = corners[0];
          const u32 chunk = load / kTaps, tap = load % kTaps;
          load_im2col(target, params_.input_map, barrier, first_channel + chunk * kTiling.tile_k, corner.x, corner.y,
                      corner.n, tap % kTiling.taps_x * kTiling.dilation_x, tap / kTiling.taps_x * kTiling.dilation_y);
        } else {
#pragma unroll
          for (int b = 0; b < kTileBlocks; ++b) {
            const Origin corner = corners[b];
#pragma unroll
            for (int plane = 0; plane < kTiling.planes(); ++plane)
              load_box(target + b * kTiling.block_bytes() + plane * kTiling.plane_bytes(), params_.input_map, barrier,
                       first_channel + load * kTiling.tile_k, corner.x + plane, corner.y, corner.n);
          }
        }
      }
    }
  }

  // Keeps ptxas from putting off a computation, or the first, slow read of the parameters that it needs.
  PLANISH_DEVICE void compute_now(u32 value) const {
    if (value & params_.epilogue.zero) __trap();
  }

  PLANISH_DEVICE Origin input_corner(u32 block) const {
    const Origin origin = origin_of(block);
    return {origin.x * kTiling.stride_x - params_.pad_x, origin.y * kTiling.stride_y - params_.pad_y, origin.n};
  }

  // ---- Consumers ----

  PLANISH_DEVICE void consume() const {
    const u32 team = kTiling.teams > 1 ? warp_ / kTeamWarps : 0, group = warp_ / 4 % kTiling.groups;
    begin_turn(turn_);

    for (u32 i = team; has_tile(i); i += kTiling.teams) {
      Pixels pixels;
#pragma unroll
      for (int row = 0; row < 2 * kBlocks; ++row)
        pixels[row] = pixel_of(first_block(i) + group * kBlocks + row / 2, row % 2);
      Operands operands;
      prefetch(operands, pixels);
      if (!kPersistent) compute_now(pixels[0].index ^ pixels[1].index ^ params_.epilogue.parts[0].pitch);
      Accumulators sums;
      multiply(sums, i, team, group);
      if constexpr (kTiling.rows) {
        store_rows(sums, pixels);
      } else {
        store(sums, operands, pixels);
      }
    }
  }

  // A thread's sums are items, each a vector of channels at one pixel. It sends each item to the same thread of the CTA
  // that owns it, which adds them up in a fixed order: so the cluster shares the epilogue too.
  PLANISH_DEVICE void consume_split() const {
    static_assert(!kPersistent && kBlocks == 1 && kWidth == 4 && 2 * kVectors % kSplits == 0);
    constexpr int kOwned = 2 * kVectors / kSplits, kConsumers = 32 * kConsumerWarps;
    const auto slot = [](u32 sender, int owned) {
      return kTiling.inbox_offset() / 16 + (owned * kSplits + sender) * kConsumers + threadIdx.x;
    };
    // An even number of splits gives a CTA one of each thread's two pixels.
    const Pixel pixel = pixel_of(first_block(0) + warp_ / 4, split_ % 2);
    const auto vector_of = [&](int owned) { return (owned * kSplits + split_) / 2; };
    cluster_wait();  // Until then, the others' barriers may not exist.
    begin_turn(turn_);
    typename End::Loaded operands[kOwned];
#pragma unroll
    for (int i = 0; i < kOwned; ++i) operands[i] = End::prefetch(params_.epilogue, pixel, channel_of(vector_of(i)));
    compute_now(pixel.index ^ params_.epilogue.parts[0].pitch);

    Accumulators sums;
    multiply(sums, 0, 0, warp_ / 4);
#pragma unroll
    for (int item = 0; item < 2 * kVectors; ++item) {
      const Sum* s = sums[0] + item / 2 * 8 + item % 2 * 2;
      const u32 owner = address_in(item % kSplits, base_);
      send(owner + 16 * slot(split_, item / kSplits), {float(s[0]), float(s[1]), float(s[4]), float(s[5])},
           owner + (received_ - base_));
    }
    barrier_wait(received_, 0);
#pragma unroll
    for (int i = 0; i < kOwned; ++i) {
      float4 sum = shared_memory<float4>()[slot(0, i)];
#pragma unroll
      for (int sender = 1; sender < kSplits; ++sender) {
        const float4 part = shared_memory<float4>()[slot(sender, i)];
        sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
      }
      const Biases<Sum> bias = biases_of(vector_of(i))[0];
      const float results[] = {bias.added_to(sum.x, 0), bias.added_to(sum.y, 1), bias.added_to(sum.z, 2),
                               bias.added_to(sum.w, 3)};
      End::hold_until(params_.epilogue, operands[i], sum.x);
      End::finish(params_.epilogue, pixel, channel_of(vector_of(i)), results, operands[i]);
    }
  }

  PLANISH_DEVICE void prefetch(Operands& operands, const Pixels& pixels) const {
#pragma unroll
    for (int row = 0; row < 2 * kBlocks; ++row) {
#pragma unroll
      for (int v = 0; v < kVectors; ++v)
        operands[row / 2][row % 2][v] = End::prefetch(params_.epilogue, pixels[row], channel_of(v));
    }
  }

  // Where a tap's first row lies inside a halo block.
  static constexpr u32 tap_offset(int tap) {
    const int y = tap / kTiling.taps_x * kTiling.dilation_y, x = tap % kTiling.taps_x * kTiling.dilation_x;
    return x % kTiling.stride_x * kTiling.plane_bytes() + (y * kTiling.plane_w() + x / kTiling.stride_x) * kRowBytes;
  }

  // The main loop of this CTA's i-th tile.
  PLANISH_DEVICE void multiply(Accumulators& sums, u32 i, u32 team, u32 group) const {
    constexpr int kTapsPerLoad = kHalo ? kTaps : 1;
    // A commit group ends with the last tap, and wherever a stage of a ring that wraps can be released.
    constexpr bool kInputsWrap = kPersistent || kTiling.input_stages < kLoads;
    const auto releases_at = [](int tap) { return !kResident || (tap == 0 && kInputsWrap && kLoads > 1); };
    constexpr u32 kGroupStride = (kHalo ? kTiling.stride_y * kTiling.plane_w() : 8) * kRowBytes;
    const u64 input_base = matrix_descriptor(kBase + group * kBlocks * kTiling.block_bytes(), kRowBytes, kGroupStride);
    const u64 weight_base = matrix_descriptor(kBase + kTiling.weight_offset(), kRowBytes, 8 * kRowBytes);
    const u32 first_load = i * kLoads, first_step = i * kSteps;

    // Taking turns also keeps a team from waiting two phases ahead, which parity cannot express.
    if (kTiling.teams > 1 && i > 0) barrier_wait(issued_ + 8 * team, (i - 1) / kTiling.teams & 1);

#pragma unroll(kPersistent ? 1 : kLoads)
    for (u32 load = 0; load < kLoads; ++load) {
      if (kResident && i == team) weights_.wait(load * kTapsPerLoad / kTaps);
      inputs_.wait(first_load + load);
      const u64 input = advance_descriptor(input_base, inputs_.stage(first_load + load) * kTiling.input_stage_bytes());
#pragma unroll
      for (int tap = 0; tap < kTapsPerLoad; ++tap) {
        const u32 step = load * kTapsPerLoad + tap;
        if (!kResident) weights_.wait(first_step + step);
        const u32 slot = kResident ? step : weights_.stage(first_step + step);
        const u64 weight = advance_descriptor(weight_base, slot * kTiling.weight_step_bytes());

        if (tap == 0 || releases_at(tap - 1)) mma_fence();
#pragma unroll
        for (int k = 0; k < kRowBytes; k += 32) {
#pragma unroll
          for (int b = 0; b < kBlocks; ++b)
            mma<typename Config::Input>(sums[b],
                                        advance_descriptor(input, b * kTiling.block_bytes() + tap_offset(tap) + k),
                                        advance_descriptor(weight, k), step > 0 || k > 0);
        }
        if (releases_at(tap) || tap == kTapsPerLoad - 1) mma_commit();
        if (releases_at(tap)) {
          mma_wait<1>();  // This step stays in flight; the one before it is done.
          if (!kResident && step > 0) weights_.release(first_step + step - 1);
          if (kInputsWrap && tap == 0 && load > 0) inputs_.release(first_load + load - 1);
        }
      }
    }
    if (kTiling.teams > 1 && threadIdx.x % 32 == 0) barrier_arrive(issued_ + 8 * ((team + 1) % kTiling.teams));
    mma_wait<0>();
    if (kPersistent && !kResident) weights_.release(first_step + kSteps - 1);
    if (kPersistent) inputs_.release(first_load + kLoads - 1);
#pragma unroll
    for (int b = 0; b < kBlocks; ++b) pin_registers(sums[b]);
  }

  // Straight from registers. Going through shared memory and TMA measured 3 to 7% slower on an H200.
  PLANISH_DEVICE void store(const Accumulators& sums, Operands& operands, const Pixels& pixels) const {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {  // Outermost, so that few biases are live.
      float results[2 * kBlocks][kWidth];
#pragma unroll
      for (int first = 0; first < kWidth; first += 4) {
        const Biases<Sum> bias = biases_of(v)[first / 4];
#pragma unroll
        for (int i = 0; i < 8 * kBlocks; ++i) {
          const int row = i / 4, c = first + i % 4;
          results[row][c] = bias.added_to(sums[row / 2][2 * kWidth * v + c / 2 * 4 + row % 2 * 2 + c % 2], c);
        }
      }
#pragma unroll
      for (int row = 0; row < 2 * kBlocks; ++row) {
        const int b = row / 2, half = row % 2;
        End::hold_until(params_.epilogue, operands[b][half][v], results[row][0]);
        End::finish(params_.epilogue, pixels[row], channel_of(v), results[row], operands[b][half][v]);
      }
    }
  }

  PLANISH_DEVICE void store_rows(const Accumulators& sums, const Pixels& pixels) const {
    static_assert(kWidth == 4);
    RowSquare& square = reinterpret_cast<RowSquare*>(shared_memory<char>() + kTiling.inbox_offset())[warp_];
    const int first = blockIdx.x * kTileN;
#pragma unroll
    for (int b = 0; b < kBlocks; ++b) {
      End::locate(params_.epilogue, square, pixels[2 * b], pixels[2 * b + 1]);
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        const Biases<Sum> bias = biases_of(v)[0];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const Sum* s = sums[b] + 8 * v + 2 * half;
          End::put(square, half, channel_in_tile(v % 2),
                   {bias.added_to(s[0], 0), bias.added_to(s[1], 1), bias.added_to(s[4], 2), bias.added_to(s[5], 3)});
        }
        if (v % 2 == 1 || v + 1 == kVectors)
          End::flush(params_.epilogue, square, first + v / 2 * RowSquare::kChannels, first + kTileN);
      }
    }
  }
};

}  // namespace planish::cuda
