// Thin wrappers over the PTX of warp-wide tensor cores, from Turing on. Shared-memory addresses are 32-bit.
#pragma once

#include "element.cuh"

namespace planish::cuda {

// Tensor cores would cut floats down to tf32, which biases every sum. This rounds them.
template <class T>
PLANISH_DEVICE uint4 as_factors(uint4 words) {
  const auto rounded = [](u32 word) {
    if constexpr (kSame<T, float>) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
    return word;
  };
  return {rounded(words.x), rounded(words.y), rounded(words.z), rounded(words.w)};
}

// d[16 x 8] += a[16 x k] * b[k x 8], each as ldmatrix loads it, where k elements are 32 bytes.
template <class T>
PLANISH_DEVICE void warp_mma(float* d, uint4 a, u32 b0, u32 b1) {
#define PLANISH_WARP_MMA(k, type)                                \
  asm("mma.sync.aligned.m16n8k" #k ".row.col.f32." type "." type \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "      \
      "{%0, %1, %2, %3};"                                        \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])           \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))
#if PLANISH_ARCH >= 800
  if constexpr (kSame<T, Half>) {
    PLANISH_WARP_MMA(16, "f16");
  } else if constexpr (kSame<T, BFloat16>) {
    PLANISH_WARP_MMA(16, "bf16");
  } else {
    PLANISH_WARP_MMA(8, "tf32");
  }
#else
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};\n"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
#endif
}

// The same for bytes of either kind in a, and signed ones in b.
template <class T>
PLANISH_DEVICE void warp_mma(int* d, uint4 a, u32 b0, u32 b1) {
#if PLANISH_ARCH >= 800
#define PLANISH_BYTE_MMA(type)                  \
  "mma.sync.aligned.m16n8k32.row.col.s32." type \
  ".s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
#else
#define PLANISH_QUARTER(type, d, a, b) \
  "mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 " d ", " a ", " b ", " d ";"
#define PLANISH_HALF(type, upper, lower, b) \
  PLANISH_QUARTER(type, "{%0, %1}", upper, b) PLANISH_QUARTER(type, "{%2, %3}", lower, b)
#define PLANISH_BYTE_MMA(type) PLANISH_HALF(type, "{%4}", "{%5}", "{%8}") PLANISH_HALF(type, "{%6}", "{%7}", "{%9}")
#endif
#define PLANISH_MULTIPLY_BYTES(type)                   \
  asm(PLANISH_BYTE_MMA(type)                           \
      : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))
  if constexpr (kSame<T, i8>) {
    PLANISH_MULTIPLY_BYTES("s8");
  } else {
    PLANISH_MULTIPLY_BYTES("u8");
  }
}

// Four matrices of 8 x 8 elements, each lane giving the address of one row.
template <bool kTransposed>
PLANISH_DEVICE uint4 load_matrices(u32 address) {
  uint4 m;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(address));
  }
  return m;
}

// An aligned vector of eight 16-bit elements, of which the first `count` exist and the rest read as zeros.
struct Span {
  u64 address;
  int count;
};

// Copies a span to shared memory: start(), later finish(), then for all such copies commit() and wait().
#if PLANISH_ARCH >= 800
struct Copy {
  PLANISH_DEVICE void start(u32 to, Span from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from.address), "r"(2 * from.count));
  }
  PLANISH_DEVICE void finish(u32) const {}
  PLANISH_DEVICE static void commit() { asm volatile("cp.async.commit_group;"); }
  template <int kPending>
  PLANISH_DEVICE static void wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
  }
};
#else
struct Copy {
  Vector<Half, 8> vector;
  int count;

  PLANISH_DEVICE void start(u32, Span from) {
    vector = vector.load(from.address, from.count > 0);
    count = from.count;
  }
  PLANISH_DEVICE void finish(u32 to) const {
    const auto word = [&](int i) { return vector.words[i] & (count > 2 * i + 1 ? ~0U : count > 2 * i ? 0xffff : 0); };
    asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(word(0)), "r"(word(1)), "r"(word(2)),
                 "r"(word(3)));
  }
  PLANISH_DEVICE static void commit() {}
  template <int kPending>
  PLANISH_DEVICE static void wait() {}
};
#endif

}  // namespace planish::cuda
