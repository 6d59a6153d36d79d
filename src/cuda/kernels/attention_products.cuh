// The two products of one warp of attention.cuh, with tensor cores and without. Operands are offsets in shared memory.
#pragma once

#include "ptx_mma.cuh"
#include "rows.cuh"

namespace planish::cuda {

// For 16-bit floats, or for floats that it rounds to tf32.
template <class Config>
class TensorProducts {
  using T = typename Config::Input;
  static constexpr AttentionTiling kTiling = Config::kTiling;
  static constexpr int kSteps = kTiling.depth * sizeof(T) / 32;
  static constexpr int kKeyPitch = kTiling.pitch(kTiling.depth), kValuePitch = kTiling.pitch(kTiling.width);

  const u32 base_ = __cvta_generic_to_shared(shared_memory<char>()), lane_ = threadIdx.x % 32, first_query_;
  uint4 queries_[kSteps];

 public:
  PLANISH_DEVICE explicit TensorProducts(u32 queries) : first_query_(queries) {}

  PLANISH_DEVICE void load_queries() {
#pragma unroll
    for (int k = 0; k < kSteps; ++k)
      queries_[k] =
          as_factors<T>(load_matrices<false>(base_ + first_query_ + lane_ % 16 * kKeyPitch + lane_ / 16 * 16 + 32 * k));
  }

  PLANISH_DEVICE void score(float* scores, u32 keys) const {
    const u32 own = base_ + keys + (lane_ / 16 * 8 + lane_ % 8) * kKeyPitch + lane_ / 8 % 2 * 16;
#pragma unroll
    for (int k = 0; k < kSteps; ++k) {
#pragma unroll
      for (int n = 0; n < kTiling.warp_keys; n += 16) {
        const uint4 b = as_factors<T>(load_matrices<false>(own + n * kKeyPitch + 32 * k));
        warp_mma<T>(scores + n / 2, queries_[k], b.x, b.y);
        warp_mma<T>(scores + n / 2 + 4, queries_[k], b.z, b.w);
      }
    }
  }

  PLANISH_DEVICE void weigh(float* sums, const float* weights, u32 values) const {
#pragma unroll
    for (int k = 0; k < kTiling.warp_keys; k += 32 / sizeof(T)) {
      const float* w = weights + k / 2;
      if constexpr (kNarrow<T>) {
        const uint4 a = {pack_pair<T>(w[0], w[1]), pack_pair<T>(w[2], w[3]), pack_pair<T>(w[4], w[5]),
                         pack_pair<T>(w[6], w[7])};
#pragma unroll
        for (int n = 0; n < kTiling.width; n += 16) {
          const uint4 b =
              load_matrices<true>(base_ + values + (k + lane_ % 16) * kValuePitch + lane_ / 16 * 16 + 2 * n);
          warp_mma<T>(sums + n / 2, a, b.x, b.y);
          warp_mma<T>(sums + n / 2 + 4, a, b.z, b.w);
        }
      } else {
        // The instruction takes depths t and t + 4 from a lane. They stand for the keys that it has, 2t and 2t + 1.
        const uint4 a =
            as_factors<T>({__float_as_uint(w[0]), __float_as_uint(w[2]), __float_as_uint(w[1]), __float_as_uint(w[3])});
        const u32* even = shared_memory<u32>() + (values + (k + lane_ % 4 * 2) * kValuePitch) / 4 + lane_ / 4;
        const u32* odd = even + kValuePitch / 4;
#pragma unroll
        for (int n = 0; n < kTiling.width; n += 16) {
          const uint4 b = as_factors<T>({even[n], odd[n], even[n + 8], odd[n + 8]});
          warp_mma<T>(sums + n / 2, a, b.x, b.y);
          warp_mma<T>(sums + n / 2 + 4, a, b.z, b.w);
        }
      }
    }
  }
};

template <class Config>
class PlainProducts {
  using T = typename Config::Input;
  static constexpr AttentionTiling kTiling = Config::kTiling;
  static constexpr int kKeyPitch = kTiling.pitch(kTiling.depth), kValuePitch = kTiling.pitch(kTiling.width);

  template <int kCount>
  struct alignas(kCount * sizeof(T)) Run {
    T elements[kCount];

    PLANISH_DEVICE static Run at(u32 row, int column) {
      return *reinterpret_cast<const Run*>(shared_memory<char>() + row + column * sizeof(T));
    }
    PLANISH_DEVICE float operator[](int i) const { return widen(elements[i]); }
  };

  const u32 first_query_;

 public:
  PLANISH_DEVICE explicit PlainProducts(u32 queries) : first_query_(queries) {}
  PLANISH_DEVICE void load_queries() const {}

  PLANISH_DEVICE void score(float* scores, u32 keys) const {
    const u32 query = first_query_ + threadIdx.x % 32 / 4 * kKeyPitch, key = keys + threadIdx.x % 4 * 2 * kKeyPitch;
#pragma unroll 2
    for (int k = 0; k < kTiling.depth; k += 4) {
      const Run<4> upper = Run<4>::at(query, k), lower = Run<4>::at(query + 8 * kKeyPitch, k);
#pragma unroll
      for (int i = 0; i < kTiling.warp_keys / 4; ++i) {
        const Run<4> b = Run<4>::at(key + (i / 2 * 8 + i % 2) * kKeyPitch, k);
        float* score = scores + i / 2 * 4 + i % 2;
#pragma unroll
        for (int c = 0; c < 4; ++c) score[0] += upper[c] * b[c], score[2] += lower[c] * b[c];
      }
    }
  }

  PLANISH_DEVICE void weigh(float* sums, const float* weights, u32 values) const {
#pragma unroll
    for (int i = 0; i < kTiling.warp_keys / 4; ++i) {
#pragma unroll 2
      for (int t = 0; t < 4; ++t) {  // The lane of the four that has this key's weights.
        const float* own = weights + i / 2 * 4 + i % 2;
        const float upper = __shfl_sync(~0U, own[0], t, 4), lower = __shfl_sync(~0U, own[2], t, 4);
        const u32 row = values + (i / 2 * 8 + 2 * t + i % 2) * kValuePitch;
#pragma unroll
        for (int n = 0; n < kTiling.width; n += 8) {
          const Run<2> b = Run<2>::at(row, n + threadIdx.x % 4 * 2);
          float* sum = sums + n / 2;
          sum[0] += upper * b[0], sum[1] += upper * b[1], sum[2] += lower * b[0], sum[3] += lower * b[1];
        }
      }
    }
  }
};

}  // namespace planish::cuda
