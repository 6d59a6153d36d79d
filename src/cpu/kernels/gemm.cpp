// A tile of sums stays in registers while it takes, at each depth, a row of B times a broadcast element of A for each
// of its rows. A slab of B stays in L1 while the tiles pass over it, and meanwhile the next slab is prefetched.
#include "cpu/kernels/gemm.h"

#include <algorithm>

#include "base/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/gemm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/small_bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

// The sums, a row of B and one broadcast fill the vector registers. Eight rows' addresses fill the others.
constexpr bool kManyRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
constexpr int kMaxVectors = kManyRegisters ? 4 : 3;
constexpr std::array<int, 5> kTileRows = kManyRegisters ? std::array{0, 8, 8, 8, 6} : std::array{0, 8, 6, 4, 0};

// Half of the smallest L1; but with under 128 rows, saving and restoring the sums costs more than reading B from L2.
constexpr int64_t slab_depth_for(int64_t width) { return std::max<int64_t>(128, round_up(4096 / width, kBurstDepth)); }
constexpr int64_t kPartialFloats = 8192;  // Sums that wait for the next slab.

constexpr int kMaxBurstLines = kLanes > 8 ? 32 : 16;  // More would wait for each other.
constexpr int kLineBytes = 64;

enum class Factors : uint8_t { kFloats, kBFloat16, kInt16, kWideBytes, kSmallBytes, kBytes };

struct Slab {
  const float* a;
  const int64_t* row_offsets;
  const int64_t* depth_offsets;
  int64_t depth;
  const float* b;
  const float* start;  // The sums so far.
  int64_t start_pitch;
  Sink sink;
  uintptr_t ahead;  // The next address to prefetch, which may lie past the end of B.
  int64_t ahead_step;
  Lookahead* lookahead;
  const float* scales;  // Null until the sums are whole.
  int64_t scale_pitch;
};

template <Factors kFactors>
HWY_INLINE Vec multiply_add(Vec a, Vec b, Vec sum) {
  if constexpr (kFactors == Factors::kFloats) return hn::MulAdd(a, b, sum);
#if HWY_TARGET == HWY_AVX3
  if constexpr (kFactors == Factors::kBFloat16) asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  if constexpr (kFactors == Factors::kInt16) asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  if constexpr (kFactors == Factors::kBytes) asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#endif
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if constexpr (kFactors == Factors::kSmallBytes) return add_small_products(a, b, sum);
  if constexpr (kFactors == Factors::kWideBytes) {
    Vec pair = a;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sum.raw), "=&v"(pair.raw) : "v"(a.raw), "v"(b.raw));
  }
#elif HWY_ARCH_ARM_A64
  if constexpr (kFactors == Factors::kBytes)
    asm(".arch armv8.2-a+dotprod\nsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
#endif
  return sum;
}

template <Factors kFactors, int kRows, int kVectors>
HWY_INLINE void accumulate(Vec (&sums)[kRows][kVectors], const float* const (&a)[kRows], int64_t k, const float* b) {
  Vec weights[kVectors];
  PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes);
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
    const Vec x = splat(a[r][k]);
    PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = multiply_add<kFactors>(x, weights[v], sums[r][v]);
  }
}

template <Factors kFactors, int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(Slab& slab, int64_t row, int64_t end) {
  for (; row < end; row += kRows) {
    Vec sums[kRows][kVectors];
    const float* a[kRows];
    const float* start = slab.start + row * slab.start_pitch;
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r, start += slab.start_pitch) {
      a[r] = opaque(slab.a + slab.row_offsets[row + r]);
      PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = load(start + v * kLanes);
    }
    const float* b = slab.b;
    for (int64_t first = 0; first < slab.depth; first += kBurstDepth) {
      if (slab.lookahead != nullptr) slab.lookahead->step();
      uintptr_t ahead = slab.ahead;
      for (slab.ahead += slab.ahead_step; ahead != slab.ahead; ahead += kLineBytes)
        __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
      // Unrolling matters where two threads share a core's decoder. By hand, it makes GCC spill the sums.
      const int64_t* offsets = slab.depth_offsets + first;
      const int64_t count = std::min(kBurstDepth, slab.depth - first);
      if constexpr (kFactors == Factors::kFloats) {
        HWY_UNROLL(4)
        for (int64_t k = 0; k < count; ++k, b += kVectors * kLanes) accumulate<kFactors>(sums, a, offsets[k], b);
      } else {  // Around inline assembly, any unrolling does.
        for (int64_t k = 0; k < count; ++k, b += kVectors * kLanes) accumulate<kFactors>(sums, a, offsets[k], b);
      }
    }
    if (kFactors == Factors::kInt16 && slab.scales != nullptr) {
      PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vec scale = splat(slab.scales[(row + r) * slab.scale_pitch]);
        PLANISH_UNROLL for (Vec& sum : sums[r]) sum = hn::ConvertTo(kFloats, hn::BitCast(kIntegers, sum)) * scale;
      }
    }
    put(sums, slab.sink, row, 0);
  }
}

// One tile of at most kRows rows.
template <Factors kFactors, int kRows, int kVectors>
HWY_INLINE void multiply_tile(Slab& slab, int64_t row, int64_t end) {
  if (end - row == kRows) {
    multiply_tiles<kFactors, kRows, kVectors>(slab, row, end);
  } else if constexpr (kRows > 1) {
    multiply_tile<kFactors, kRows - 1, kVectors>(slab, row, end);
  }
}

template <Factors kFactors, int kVectors>
HWY_INLINE void multiply_slab(Slab& slab, int64_t rows) {
  constexpr int kRows = kTileRows[kVectors];
  // The last two tiles share their rows evenly: a very short tile waits on the latency of its own sums.
  const int64_t whole = rows % kRows == 0 ? rows : std::max<int64_t>(0, rows / kRows - 1) * kRows;
  const int64_t middle = rows - whole > kRows ? (whole + rows) / 2 : whole;
  if (whole > 0) multiply_tiles<kFactors, kRows, kVectors>(slab, 0, whole);
  if (whole == rows) return;
  multiply_tile<kFactors, kRows, kVectors>(slab, whole, middle);
  multiply_tile<kFactors, kRows, kVectors>(slab, middle, rows);
}

template <Factors kFactors, int kVectors>
void multiply_panel(const Product& product) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr int64_t kRows = kTileRows[kVectors];
  constexpr int64_t kMaxRows = kPartialFloats / kWidth / kRows * kRows;
  constexpr int64_t kMaxDepth = slab_depth_for(kWidth);
  HWY_ALIGN float partial[kMaxRows * kWidth];
  HWY_ALIGN float bias[kWidth];
  for (int64_t c = 0; c < kWidth; c += kLanes)
    store(product.bias != nullptr ? load(product.bias + c, product.columns - c) : splat(0), bias + c);

  const bool ragged = product.columns != kWidth;
  const int64_t slab_depth = product.depth <= kMaxDepth
                                 ? product.depth
                                 : round_up(ceil_div(product.depth, ceil_div(product.depth, kMaxDepth)), kBurstDepth);
  for (int64_t row = 0; row < product.rows; row += kMaxRows) {
    const int64_t rows = std::min(kMaxRows, product.rows - row);
    // Each tile fetches its share of the next slab.
    const auto lines = static_cast<int>(std::min(kBurstDepth, slab_depth) * kWidth * sizeof(float) / kLineBytes);
    const int ahead_step =
        kLineBytes * std::min(kMaxBurstLines, 1 + (lines - 1) / static_cast<int>(ceil_div(rows, kRows)));
    int64_t k = 0;
    do {
      const int64_t depth = std::min(slab_depth, product.depth - k);
      const bool last = k + depth == product.depth;
      Slab slab = {.a = product.a,
                   .row_offsets = product.row_offsets + row,
                   .depth_offsets = product.depth_offsets + k,
                   .depth = depth,
                   .b = product.b + k * kWidth,
                   .start = k == 0 ? bias : partial,
                   .start_pitch = k == 0 ? 0 : kWidth,
                   .sink = last && !ragged ? product.sink.from(row, 0) : Sink{partial, kWidth},
                   .ahead = reinterpret_cast<uintptr_t>(product.b + (k + depth) * kWidth),
                   .ahead_step = ahead_step,
                   .lookahead = product.lookahead,
                   .scales = last ? product.scales + row * product.scale_pitch : nullptr,
                   .scale_pitch = product.scale_pitch};
      multiply_slab<kFactors, kVectors>(slab, rows);
      k += depth;
    } while (k < product.depth);
    for (int64_t r = 0; ragged && r < rows; ++r)
      for (int64_t c = 0; c < kWidth; c += kLanes)
        put(load(partial + r * kWidth + c), product.sink, row + r, c, product.columns - c);
  }
}

template <Factors kFactors, int kVectors>
void multiply(const Product& product) {
  if (product.columns > (kVectors - 1) * kLanes) {
    multiply_panel<kFactors, kVectors>(product);
  } else if constexpr (kVectors > 1) {
    multiply<kFactors, kVectors - 1>(product);
  }
}

void multiply_dots(const Product& product) {
  constexpr int kRows = 4;
  const int64_t depth = product.depth;
  const Sink sink = product.sink;
  for (int64_t row = 0; row < product.rows; row += kRows) {
    const int64_t rows = std::min<int64_t>(kRows, product.rows - row);
    const float* a[kRows];
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) a[r] = product.a + product.row_offsets[row + (r < rows ? r : 0)];
    for (int64_t column = 0; column < product.columns; ++column) {
      Vec sums[kRows];
      PLANISH_UNROLL for (Vec& sum : sums) sum = splat(0);
      const auto add = [&](int64_t k, int64_t count) HWY_ATTR {
        const Vec weights = load(product.b + column * depth + k, count);
        PLANISH_UNROLL for (int r = 0; r < kRows; ++r) sums[r] = hn::MulAdd(load(a[r] + k, count), weights, sums[r]);
      };
      for (int64_t k = 0; k + kLanes <= depth; k += kLanes) add(k, kLanes);
      if (depth % kLanes != 0) add(depth - depth % kLanes, depth % kLanes);
      PLANISH_UNROLL for (int r = 0; r < kRows; ++r) if (r < rows)
          put(hn::SumOfLanes(kFloats, sums[r]) + splat(product.bias[column]), sink, row + r, column, 1);
    }
  }
}

// Floats stand in for what this instruction set lacks, and is never asked for.
template <Factors kFactors, bool kHas = HWY_TARGET == HWY_AVX3>
constexpr auto kMultiply = multiply<kHas ? kFactors : Factors::kFloats, kMaxVectors>;

constexpr GemmKernels kKernels = {kLanes,
                                  kMaxVectors,
                                  kTileRows,
                                  kMultiply<Factors::kFloats>,
                                  kMultiply<Factors::kBFloat16>,
                                  kMultiply<Factors::kInt16>,
                                  kMultiply<Factors::kWideBytes, kIsAvx>,
                                  kMultiply<Factors::kBytes, kManyRegisters>,
                                  kMultiply<Factors::kSmallBytes, kIsAvx>,
                                  multiply_dots};

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
const GemmKernels& gemm_kernels(Isa isa) { return PLANISH_FOR_ISA(isa, kKernels); }
}  // namespace planish::cpu
#endif
