// Highway has neither AVX-512 BF16 nor AMX, and as assembly they need no target of their own.
#include "cpu/kernels/pairs.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/pairs.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3

HWY_INLINE Vec rounded(Vec low, Vec high) {
  asm("vcvtne2ps2bf16 %0, %1, %0" : "+v"(low.raw) : "v"(high.raw));
  return low;
}

void interleave(const float* even, const float* odd, float* target, int64_t columns) {
  const Vec order = {_mm512_castsi512_ps(_mm512_set_epi16(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9, 24, 8,
                                                          23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0))};
  for (int64_t c = 0; c < columns; c += kLanes) {
    Vec pairs = rounded(load(even + c, columns - c), odd != nullptr ? load(odd + c, columns - c) : splat(0));
    asm("vpermw %0, %1, %0" : "+v"(pairs.raw) : "v"(order.raw));
    store(pairs, target + c, columns - c);
  }
}

void narrow(const Block& from, const Block& to, int64_t rows, int64_t columns) {
  const auto* source = reinterpret_cast<const float*>(from.data);
  auto* target = reinterpret_cast<float*>(to.data);
  if (from.column_stride == 1 && to.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row, source += from.row_stride, target += to.row_stride) {
      for (int64_t c = 0; c < columns; c += 2 * kLanes) {
        const Vec high = columns - c > kLanes ? load(source + c + kLanes, columns - c - kLanes) : splat(0);
        store(rounded(load(source + c, columns - c), high), target + c / 2, (columns - c + 1) / 2);
      }
    }
    return;
  }
  const int64_t run = from.row_stride == 1 && to.row_stride == 1 ? rows : 1;  // Planes are rounded along their length.
  for (int64_t c = 0; c < columns; c += 2) {
    for (int64_t row = 0; row < rows; row += run) {
      const float* even = source + row * from.row_stride + c * from.column_stride;
      interleave(even, c + 1 < columns ? even + from.column_stride : nullptr,
                 target + row * to.row_stride + c / 2 * to.column_stride, run);
    }
  }
}

void to_integers(const IntegerRows& rows) {
  const IntegerRows r = rows;             // A copy cannot alias the stores.
  constexpr float kLeastSquare = 1e-30F;  // Above all the squares that flush to zero.
  constexpr float kRounder = 0x1.8p23F;   // Adding it leaves the nearest integer in the low bits.
  for (int64_t first = 0; first < r.rows; first += kLanes) {
    const int64_t count = std::min(kLanes, r.rows - first);
    HWY_ALIGN float stretches[kLanes] = {};
    float* source = r.source + first * r.columns;
    for (int64_t row = 0; row < count; ++row) {
      Vec squares = splat(0);
      for (int64_t c = 0; c < r.columns; c += kLanes, source += kLanes) {
        const Vec x = load(source) * load(r.gains + c);
        squares = hn::MulAdd(x, x, squares);
        store(x, source);
      }
      stretches[row] = hn::GetLane(hn::SumOfLanes(kFloats, squares));
    }
    // A row that is not finite gets a scale that is not, which spoils its sums as it would have.
    const Vec scales = hn::Sqrt(load(stretches) + splat(kLeastSquare)) * splat(1 / kIntegerLength);
    store(scales * load(r.factors + first), r.scales + first);
    store(splat(1) / scales, stretches);
    source = r.source + first * r.columns;
    for (int64_t row = 0; row < count; ++row) {
      const Vec stretch = splat(stretches[row]);
      float* target = r.target + (first + row) * r.row_step;
      for (int64_t c = 0; c < r.columns; c += kLanes, source += kLanes) {
        const __m512i whole = _mm512_castps_si512(hn::MulAdd(load(source), stretch, splat(kRounder)).raw);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(target), _mm512_cvtepi32_epi16(whole));
        target += c % (2 * kLanes) == 0 ? kLanes / 2 : r.run_step - kLanes / 2;
      }
    }
  }
}

void begin_tiles() {
  struct alignas(64) Config {
    uint8_t palette = 1;
    uint8_t reserved[15] = {};
    uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr Config kConfig;
  asm volatile("ldtilecfg %0" : : "m"(kConfig));
}

void end_tiles() { asm volatile("tilerelease"); }

// Pitches are in floats.
template <int kTile>
HWY_INLINE void load_tile(const float* first, int64_t pitch) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(first), "r"(pitch), "i"(kTile) : "memory");
}

template <int kTile>
HWY_INLINE void store_tile(float* first, int64_t pitch) {  // NOLINT(readability-non-const-parameter)
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(first), "r"(pitch), "i"(kTile) : "memory");
}

template <int kSums, int kA, int kB>
HWY_INLINE void add_product() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kA), "i"(kB));
}

// Tiles 0 to 3 hold the sums, two down and two across; 4 and 5 hold A, and 6 and 7 B.
template <bool kTall, bool kWide>
HWY_INLINE void multiply_block(const Product& product, const float* a, const float* bias, float* sums) {
  constexpr int64_t kWidth = kWide ? 2 * kTileSide : kTileSide;
  const int64_t pitch = product.row_offsets[1];
  load_tile<0>(bias, 0);
  if (kWide) load_tile<1>(bias + kTileSide, 0);
  if (kTall) load_tile<2>(bias, 0);
  if (kTall && kWide) load_tile<3>(bias + kTileSide, 0);
  for (int64_t k = 0; k < product.depth; k += kTileSide) {
    if (k % kBurstDepth == 0 && product.lookahead != nullptr) product.lookahead->step();
    load_tile<4>(a + k, pitch);
    load_tile<6>(product.b + k * kWidth, kWidth);
    add_product<0, 4, 6>();
    if (kWide) load_tile<7>(product.b + k * kWidth + kTileSide, kWidth);
    if (kWide) add_product<1, 4, 7>();
    if (kTall) load_tile<5>(a + kTileSide * pitch + k, pitch);
    if (kTall) add_product<2, 5, 6>();
    if (kTall && kWide) add_product<3, 5, 7>();
  }
  store_tile<0>(sums, kWidth);
  if (kWide) store_tile<1>(sums + kTileSide, kWidth);
  if (kTall) store_tile<2>(sums + kTileSide * kWidth, kWidth);
  if (kTall && kWide) store_tile<3>(sums + kTileSide * kWidth + kTileSide, kWidth);
}

template <bool kWide>
void multiply_blocks(const Product& product) {
  constexpr int64_t kWidth = kWide ? 2 * kTileSide : kTileSide;
  HWY_ALIGN float bias[kWidth];
  HWY_ALIGN float sums[2 * kTileSide * kWidth];
  for (int64_t c = 0; c < kWidth; c += kLanes) store(load(product.bias + c, product.columns - c), bias + c);
  // Each block fetches its share of the next panel.
  const int64_t panel_floats = product.depth * kWidth;
  const int64_t share = std::min<int64_t>(panel_floats * 2 * kTileSide / product.rows, 256 * kLanes);
  const Sink sink = product.sink;
  for (int64_t row = 0, ahead = panel_floats; row < product.rows; row += 2 * kTileSide) {
    const int64_t rows = std::min(2 * kTileSide, product.rows - row);
    const float* a = product.a + row * product.row_offsets[1];
    if (rows > kTileSide) {
      multiply_block<true, kWide>(product, a, bias, sums);
    } else {
      multiply_block<false, kWide>(product, a, bias, sums);
    }
    for (const int64_t end = std::min(ahead + share, 2 * panel_floats); ahead < end; ahead += kLanes)
      __builtin_prefetch(product.b + ahead, 0, 2);
    for (int64_t r = 0; r < rows; ++r)
      for (int64_t c = 0; c < kWidth; c += kLanes)
        put(load(sums + r * kWidth + c), sink, row + r, c, product.columns - c);
  }
}

void multiply_tiles(const Product& product) {
  return product.columns > kTileSide ? multiply_blocks<true>(product) : multiply_blocks<false>(product);
}

constexpr PairKernels kKernels = {narrow, interleave, to_integers, multiply_tiles, begin_tiles, end_tiles};
#else
constexpr PairKernels kKernels = {};
#endif

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
const PairKernels& pair_kernels(Isa isa) { return PLANISH_FOR_ISA(isa, kKernels); }
}  // namespace planish::cpu
#endif
