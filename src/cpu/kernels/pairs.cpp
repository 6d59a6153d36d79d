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

void narrow(const Block& from, const Block& to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* source = reinterpret_cast<const float*>(from.data) + row * from.row_stride;
    float* target = reinterpret_cast<float*>(to.data) + row * to.row_stride;
    for (int64_t c = 0; c < columns; c += 2 * kLanes) {
      const Vec low = load(source + c, columns - c);
      const Vec high = columns - c > kLanes ? load(source + c + kLanes, columns - c - kLanes) : low;
      Vec pairs = low;
      asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs.raw) : "v"(low.raw), "v"(high.raw));
      store(pairs, target + c / 2, (columns - c) / 2);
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

constexpr PairKernels kKernels = {narrow, multiply_tiles, begin_tiles, end_tiles};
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
