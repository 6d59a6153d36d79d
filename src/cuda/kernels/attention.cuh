// Attention with an online softmax: a CTA takes a tile of queries past all the keys, and no score reaches memory.
//
// A warp holds 16 rows of scores and of sums as mma.sync leaves them: of each 8 columns, lane 4 * g + t has 2t and
// 2t + 1, in rows g and g + 8. Where there are too few queries to fill the GPU, several warps split the keys. At the
// end all sums meet in shared memory, and leave as vectors. rows.h explains the tiling.
#pragma once

#include "attention_products.cuh"

namespace planish::cuda {

// Copies tile after tile of a matrix to shared memory, with zeros past its rows and columns. A thread takes the same
// vector of a few rows, so nearly all its arithmetic is done before the kernel's turn begins.
template <class Config, int kRows, int kColumns>
class TileReader {
  static constexpr int kBytes = sizeof(typename Config::Input), kPitch = Config::kTiling.pitch(kColumns);
  static constexpr int kVectors = kColumns * kBytes / 16;
  static constexpr int kRound = min_of(kRows, Config::kTiling.threads() / kVectors);  // Rows at a time.

  const int row_ = threadIdx.x / kVectors, vector_ = threadIdx.x % kVectors;
  const i64 stride_;
  const int halves_;
  u64 address_;
  int rows_left_;

 public:
  PLANISH_DEVICE TileReader(u64 address, i64 stride, int rows, int columns)
      : stride_(stride * kBytes),
        halves_(min(8, max(0, columns * kBytes / 2 - 8 * vector_))),
        address_(address + row_ * stride_ + 16 * vector_),
        rows_left_(rows - row_) {}

  PLANISH_DEVICE void copy_next(u32 offset) {
    const u32 to = __cvta_generic_to_shared(shared_memory<char>()) + offset + row_ * kPitch + 16 * vector_;
    constexpr bool kEven = kRound * kVectors == Config::kTiling.threads() && kRows % kRound == 0;
    u64 from = address_;
#pragma unroll
    for (int first = 0; first < kRows; first += kRound, from += kRound * stride_) {
      if (!kEven && row_ >= min_of(kRound, kRows - first)) break;
      Copy copy;
      copy.start(to + first * kPitch, {from, first < rows_left_ ? halves_ : 0});
      copy.finish(to + first * kPitch);
    }
    address_ += kRows * stride_;
    rows_left_ -= kRows;
  }
};

template <class Config>
class Attention {
  using Input = typename Config::Input;
  using Output = typename Config::Output;
  using Products = If<Config::kTensorCores, TensorProducts<Config>, PlainProducts<Config>>;
  static constexpr AttentionTiling kTiling = Config::kTiling;
  static constexpr int kQueries = kTiling.queries(), kKeys = kTiling.keys();
  static constexpr int kScores = kTiling.warp_keys / 2, kSums = kTiling.width / 2;  // For each thread.
  static constexpr int kKeyPitch = kTiling.pitch(kTiling.depth), kValuePitch = kTiling.pitch(kTiling.width);
  enum { kResult, kQuery, kKey, kValue, kMask };

 public:
  using Params = AttentionParams;
  static constexpr int kThreads = kTiling.threads(), kCtasPerSm = Config::kCtasPerSm;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    u32 matrix = blockIdx.x;
    const int first_query = p.query_tiles.peel(matrix) * kQueries;
    Attention attention(p, matrix, first_query);
    attention.accumulate(turn);
    attention.share_sums();
    attention.store();
  }

 private:
  const Params& p_;
  const Offsets<5> matrix_;
  const int first_query_;
  const int top_ = threadIdx.x / 32 % kTiling.query_warps * 16, key_warp_ = threadIdx.x / 32 / kTiling.query_warps;
  const int g_ = threadIdx.x % 32 / 4, t_ = threadIdx.x % 4;
  float sums_[kSums] = {};
  float largest_[2] = {-infinity(), -infinity()};
  float total_[2] = {};  // Of this thread's weights alone.

  PLANISH_DEVICE Attention(const Params& p, u32 matrix, int first_query)
      : p_(p), matrix_(p.loop, matrix), first_query_(first_query) {}

  template <class T>
  PLANISH_DEVICE u64 address_of(int operand, int row) const {
    return address_at<T>(p_.loop.operands[operand], matrix_.of[operand] + row * p_.row_strides[operand]);
  }

  PLANISH_DEVICE static u32 keys_offset(int tile) {
    return tile % 2 ? kTiling.stage_offset(1) : kTiling.stage_offset(0);
  }
  PLANISH_DEVICE static u32 values_offset(int tile) { return keys_offset(tile) + kKeys * kKeyPitch; }

  template <int kRows, int kColumns>
  PLANISH_DEVICE TileReader<Config, kRows, kColumns> reader(int operand, int first, int rows, int columns) const {
    return {address_of<Input>(operand, first), p_.row_strides[operand], rows - first, columns};
  }

  PLANISH_DEVICE void accumulate(Turn turn) {
    const int tiles = divide_up(p_.keys, kKeys);
    const int own_key = key_warp_ * kTiling.warp_keys;
    auto queries = reader<kQueries, kTiling.depth>(kQuery, first_query_, p_.queries, p_.depth);
    auto keys = reader<kKeys, kTiling.depth>(kKey, 0, p_.keys, p_.depth);
    auto values = reader<kKeys, kTiling.width>(kValue, 0, p_.keys, p_.width);
    begin_turn(turn);
    queries.copy_next(0);
    Products products(top_ * kKeyPitch);
#pragma unroll 1
    for (int tile = -1; tile < tiles; ++tile) {
      if (const int next = tile + 1; next < tiles) {
        keys.copy_next(keys_offset(next));
        values.copy_next(values_offset(next));
      }
      Copy::commit();
      if (tile < 0) continue;
      // A tiling for latency loads the mask while it waits for the keys. The others need those registers for more
      // warps.
      constexpr bool kMaskFirst = kTiling.key_warps > 1;
      float mask[kScores] = {};
      if (kMaskFirst) add_mask(mask, tile * kKeys + own_key);
      Copy::wait<1>();
      __syncthreads();
      if (tile == 0) products.load_queries();
      float scores[kScores] = {};
      products.score(scores, keys_offset(tile) + own_key * kKeyPitch);
#pragma unroll
      for (int i = 0; i < kScores; ++i) scores[i] = fmaf(scores[i], p_.scale, mask[i]);
      if (!kMaskFirst) add_mask(scores, tile * kKeys + own_key);
      exponentiate(scores);
      products.weigh(sums_, scores, values_offset(tile) + own_key * kValuePitch);
      __syncthreads();  // The stage is free.
    }
  }

  // It also masks the keys past the last.
  PLANISH_DEVICE void add_mask(float (&scores)[kScores], int first_key) const {
    const bool given = p_.loop.operands[kMask].address != 0;
    const auto column = [](int i) { return i / 4 * 8 + i % 2; };
    const int left = p_.keys - first_key - 2 * t_;
    if (given) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = min(first_query_ + top_ + g_ + 8 * half, p_.queries - 1);
        const float* first =
            global<float>(address_of<float>(kMask, row)) + (first_key + 2 * t_) * p_.mask_column_stride;
#pragma unroll
        for (int i = 0; i < kScores; ++i)
          if (i / 2 % 2 == half) scores[i] += load_if(column(i) < left, first + column(i) * p_.mask_column_stride);
      }
    }
    if (first_key + kTiling.warp_keys > p_.keys) {
#pragma unroll
      for (int i = 0; i < kScores; ++i) scores[i] = column(i) < left ? scores[i] : -infinity();
    }
  }

  // exp(x - largest). The difference comes first, since scaling the lowest float would overflow.
  PLANISH_DEVICE static float weight_of(float x, float largest) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"((x - (largest == -infinity() ? 0 : largest)) * 1.44269504F));
    return power;
  }

  // Turns scores into weights, and brings the sums so far to the same base.
  PLANISH_DEVICE void exponentiate(float (&scores)[kScores]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto own = [&](int i) { return i / 2 * 4 + 2 * half + i % 2; };
      float largest = largest_[half];
#pragma unroll
      for (int i = 0; i < kScores / 2; ++i) largest = fmaxf(largest, scores[own(i)]);
      largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, 1));
      largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, 2));
      const float shrink = weight_of(largest_[half], largest);
      largest_[half] = largest;
      total_[half] *= shrink;
#pragma unroll
      for (int i = 0; i < kScores / 2; ++i) total_[half] += scores[own(i)] = weight_of(scores[own(i)], largest);
#pragma unroll
      for (int i = 0; i < kSums / 2; ++i) sums_[own(i)] *= shrink;
    }
  }

  PLANISH_DEVICE static float* shared_sums(int key_warp, int row) {
    return shared_memory<float>() + (key_warp * kQueries + row) * kTiling.sums_pitch();
  }

  PLANISH_DEVICE void share_sums() const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float2* row = reinterpret_cast<float2*>(shared_sums(key_warp_, top_ + g_ + 8 * half)) + t_;
#pragma unroll
      for (int i = 0; i < kSums; i += 4) row[i] = {sums_[i + 2 * half], sums_[i + 2 * half + 1]};
      row[kSums] = {largest_[half], sum_of_lanes<4>(total_[half])};
    }
    __syncthreads();
  }

  PLANISH_DEVICE void store() const {
    constexpr int kVectors = kTiling.width / kRowVector, kParts = kTiling.key_warps;
#pragma unroll
    for (int i = 0; i < divide_up(kQueries * kVectors, kThreads); ++i) {
      const u32 index = threadIdx.x + i * kThreads;
      const int row = index / kVectors, column = index % kVectors * kRowVector;
      if (row >= kQueries || first_query_ + row >= p_.queries) break;
      float largest = -infinity(), total = 0, y[kRowVector] = {};
#pragma unroll
      for (int part = 0; part < kParts; ++part) largest = fmaxf(largest, shared_sums(part, row)[kTiling.width]);
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        struct alignas(16) Sums {
          float of[kRowVector];
        };
        const float* sums = shared_sums(part, row);
        const Sums some = *reinterpret_cast<const Sums*>(sums + column);
        const float weight = kParts == 1 ? 1 : weight_of(sums[kTiling.width], largest);
        total += weight * sums[kTiling.width + 1];
#pragma unroll
        for (int c = 0; c < kRowVector; ++c) y[c] += weight * some.of[c];
      }
      const float factor = __fdividef(1, total);
#pragma unroll
      for (int c = 0; c < kRowVector; ++c) y[c] = total > 0 || !p_.zeroes_nan ? y[c] * factor : 0;
      store_some<Output>(address_of<Output>(kResult, first_query_ + row) + column * sizeof(Output), y,
                         p_.width - column);
    }
  }
};

}  // namespace planish::cuda
