// Thin wrappers over the Hopper PTX the kernels use. Shared-memory addresses are 32-bit.
#pragma once

#include "conv_sm90.h"
#include "element.cuh"

namespace planish::cuda {

// True in one lane. Unlike `lane == 0`, it lets ptxas issue TMA with no uniformity loop.
PLANISH_DEVICE bool elect_one() {
  u32 elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

// ---- mbarrier ----

PLANISH_DEVICE void barrier_init(u32 barrier, u32 count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(count) : "memory");
}

PLANISH_DEVICE void fence_barrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

PLANISH_DEVICE void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

PLANISH_DEVICE void barrier_expect(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// With PLANISH_BOUNDED_WAIT, a wait of about two seconds traps instead of hanging the GPU.
PLANISH_DEVICE void barrier_wait(u32 barrier, u32 parity) {
#ifdef PLANISH_BOUNDED_WAIT
  asm volatile(
      "{.reg .pred p; .reg .u64 limit, now; mov.u64 limit, %%clock64; add.u64 limit, limit, 4000000000;\n"
      "RETRY: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra.uni DONE;\n"
      "mov.u64 now, %%clock64; setp.lt.u64 p, now, limit; @p bra.uni RETRY; trap; DONE:}"
#else
  asm volatile("{.reg .pred p; RETRY: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra.uni RETRY;}"
#endif
      ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// ---- Clusters ----

PLANISH_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;"); }
PLANISH_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// The same place in the shared memory of another CTA of the cluster.
PLANISH_DEVICE u32 address_in(u32 rank, u32 address) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// Stores to another CTA, and counts the bytes on its barrier.
PLANISH_DEVICE void send(u32 to, float4 values, u32 barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
      "f"(values.x), "f"(values.y), "f"(values.z), "f"(values.w), "r"(barrier)
      : "memory");
}

// ---- TMA ----

PLANISH_DEVICE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

PLANISH_DEVICE void load_bulk(u32 to, u64 from, u32 bytes, u32 barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(barrier)
               : "memory");
}

PLANISH_DEVICE void load_box(u32 to, const TensorMap& map, u32 barrier, int c, int pixel) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];" ::"r"(
          to),
      "l"(&map), "r"(barrier), "r"(c), "r"(pixel)
      : "memory");
}

PLANISH_DEVICE void load_box(u32 to, const TensorMap& map, u32 barrier, int c, int x, int y, int n) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(c), "r"(x), "r"(y), "r"(n)
      : "memory");
}

PLANISH_DEVICE void load_im2col(u32 to, const TensorMap& map, u32 barrier, int c, int x, int y, int n,
                                unsigned short tap_x, unsigned short tap_y) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(c), "r"(x), "r"(y), "r"(n), "h"(tap_x), "h"(tap_y)
      : "memory");
}

// ---- wgmma ----

// Descriptor of a K-major operand whose groups of 8 rows lie `group_stride` bytes apart. The
// swizzle is a function of the absolute address, so the operand may start at any row.
PLANISH_DEVICE u64 matrix_descriptor(u32 address, u32 row_bytes, u32 group_stride) {
  const u64 mode = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : 3;
  return mode << 62 | u64(group_stride >> 4) << 32 | (address >> 4 & 0x3fff);
}

PLANISH_DEVICE u64 advance_descriptor(u64 descriptor, u32 bytes) {
  return (descriptor & ~0xffffffffull) | (u32(descriptor) + (bytes >> 4));
}

PLANISH_DEVICE void mma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
PLANISH_DEVICE void mma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
PLANISH_DEVICE void mma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving reads of an accumulator above mma_wait().
template <class Sum, int kCount>
PLANISH_DEVICE void pin_registers(Sum (&d)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if constexpr (kSame<Sum, float>) {
      asm volatile("" : "+f"(d[i])::"memory");
    } else {
      asm volatile("" : "+r"(d[i])::"memory");
    }
  }
}

// clang-format off
#define PLANISH_TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define PLANISH_TO_29 PLANISH_TEN() PLANISH_TEN(1) PLANISH_TEN(2)
#define PLANISH_TO_59 PLANISH_TO_29 PLANISH_TEN(3) PLANISH_TEN(4) PLANISH_TEN(5)
#define PLANISH_TO_89 PLANISH_TO_59 PLANISH_TEN(6) PLANISH_TEN(7) PLANISH_TEN(8)
#define PLANISH_TO_119 PLANISH_TO_89 PLANISH_TEN(9) PLANISH_TEN(10) PLANISH_TEN(11)
// The first n accumulators from i on, under the constraint c.
#define PLANISH_D8(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3]), c(d[i + 4]), c(d[i + 5]), c(d[i + 6]), c(d[i + 7])
#define PLANISH_D16(c, i) PLANISH_D8(c, i), PLANISH_D8(c, i + 8)
#define PLANISH_D24(c, i) PLANISH_D16(c, i), PLANISH_D8(c, i + 16)
#define PLANISH_D32(c, i) PLANISH_D16(c, i), PLANISH_D16(c, i + 16)
#define PLANISH_D48(c, i) PLANISH_D32(c, i), PLANISH_D16(c, i + 32)
#define PLANISH_D64(c, i) PLANISH_D32(c, i), PLANISH_D32(c, i + 32)
#define PLANISH_D96(c, i) PLANISH_D64(c, i), PLANISH_D32(c, i + 64)
#define PLANISH_D128(c, i) PLANISH_D64(c, i), PLANISH_D64(c, i + 64)

#define PLANISH_MMA(n, form, options, c, D, d_list, ab_list, flag)                                      \
  asm volatile("{.reg .pred p; setp.ne.u32 p, " flag ", 0;\n"                                           \
               "wgmma.mma_async.sync.aligned.m64n" #n form " {" d_list "}, " ab_list ", p" options ";}" \
               : D(c, 0) : "l"(a), "l"(b), "r"(u32(accumulate)))

// d[64 x n] = a[64 x k] * b[n x k]^T (+ d), with operands of type T in shared memory; k elements are 32 bytes.
// Beside bytes of either kind, b is signed.
#define PLANISH_DEFINE_MMA(n, ...)                                                                                \
  template <class T, class Sum>                                                                                   \
  PLANISH_DEVICE void mma(Sum (&d)[n / 2], u64 a, u64 b, bool accumulate) {                                       \
    if constexpr (kSame<T, Half>) PLANISH_MMA(n, "k16.f32.f16.f16", ", 1, 1, 0, 0", "+f", __VA_ARGS__);           \
    else if constexpr (kSame<T, BFloat16>) PLANISH_MMA(n, "k16.f32.bf16.bf16", ", 1, 1, 0, 0", "+f", __VA_ARGS__); \
    else if constexpr (kSame<T, i8>) PLANISH_MMA(n, "k32.s32.s8.s8", "", "+r", __VA_ARGS__);                      \
    else if constexpr (kSame<T, u8>) PLANISH_MMA(n, "k32.s32.u8.s8", "", "+r", __VA_ARGS__);                      \
    else PLANISH_MMA(n, "k8.f32.tf32.tf32", ", 1, 1", "+f", __VA_ARGS__);                                         \
  }
PLANISH_DEFINE_MMA(16, PLANISH_D8, "%0,%1,%2,%3,%4,%5,%6,%7", "%8,%9", "%10")
PLANISH_DEFINE_MMA(32, PLANISH_D16, PLANISH_TEN() "%10,%11,%12,%13,%14,%15", "%16,%17", "%18")
PLANISH_DEFINE_MMA(48, PLANISH_D24, PLANISH_TEN() PLANISH_TEN(1) "%20,%21,%22,%23", "%24,%25", "%26")
PLANISH_DEFINE_MMA(64, PLANISH_D32, PLANISH_TO_29 "%30,%31", "%32,%33", "%34")
PLANISH_DEFINE_MMA(96, PLANISH_D48, PLANISH_TO_29 PLANISH_TEN(3) "%40,%41,%42,%43,%44,%45,%46,%47", "%48,%49", "%50")
PLANISH_DEFINE_MMA(128, PLANISH_D64, PLANISH_TO_59 "%60,%61,%62,%63", "%64,%65", "%66")
PLANISH_DEFINE_MMA(192, PLANISH_D96, PLANISH_TO_89 "%90,%91,%92,%93,%94,%95", "%96,%97", "%98")
PLANISH_DEFINE_MMA(256, PLANISH_D128, PLANISH_TO_119 "%120,%121,%122,%123,%124,%125,%126,%127", "%128,%129", "%130")
// clang-format on

}  // namespace planish::cuda
