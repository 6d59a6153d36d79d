// Each scheme gives its three transforms along one axis; a tile applies them down and then across.
#include "cpu/kernels/byte_winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/byte_winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::CappedTag<int16_t, ByteWinograd::kChannelRun> kShorts;
constexpr hn::Rebind<uint8_t, std::remove_const_t<decltype(kShorts)>> kBytes;
using Shorts = decltype(hn::Zero(kShorts));

// F(2, 3), with the filters doubled to keep them whole: 4 products for 6.
struct StrideOne {
  static constexpr int kPoints = 4;
  static constexpr int kExtraBits = 1;
  static constexpr decltype(ByteWinograd::filter) kFilter = {{{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}};

  static HWY_INLINE void input(const Shorts* d, Shorts* v) {
    v[0] = d[0] - d[2];
    v[1] = d[1] + d[2];
    v[2] = d[2] - d[1];
    v[3] = d[3] - d[1];
  }

  static HWY_INLINE void output(const Integers* m, Integers* y) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] + m[3];
  }
};

// The outer taps meet only even inputs, as F(2, 2), and the middle tap meets the odd ones: 5 products for 6.
struct StrideTwo {
  static constexpr int kPoints = 5;
  static constexpr int kExtraBits = 0;
  static constexpr decltype(ByteWinograd::filter) kFilter = {{{1, 0, 0}, {1, 0, 1}, {0, 0, 1}, {0, 1, 0}}};

  static HWY_INLINE void input(const Shorts* d, Shorts* v) {
    v[0] = d[0] - d[2];
    v[1] = d[2];
    v[2] = d[4] - d[2];
    v[3] = d[1];
    v[4] = d[3];
  }

  static HWY_INLINE void output(const Integers* m, Integers* y) {
    y[0] = m[0] + m[1] + m[3];
    y[1] = m[1] + m[2] + m[4];
  }
};

template <class Scheme>
void transform_input(const ByteWinograd::Input& tile) {
  constexpr int kPoints = Scheme::kPoints;
  const auto flip = hn::Set(kBytes, tile.flip);
  const Shorts zero = hn::Set(kShorts, tile.zero);
  const int64_t step = tile.point_step;
  for (int64_t c = 0; c < tile.channels; c += hn::MaxLanes(kShorts)) {
    Shorts across[kPoints][kPoints];
    Shorts d[kPoints];
    PLANISH_UNROLL for (int y = 0; y < kPoints; ++y) {
      PLANISH_UNROLL for (int x = 0; x < kPoints; ++x) {
        const auto bytes = hn::LoadU(kBytes, tile.pixels[y * kPoints + x] + (tile.shift + c));
        d[x] = hn::PromoteTo(kShorts, hn::Xor(bytes, flip)) - zero;
      }
      Scheme::input(d, across[y]);
    }
    int16_t* target = tile.target + c;
    PLANISH_UNROLL for (int x = 0; x < kPoints; ++x) {
      Shorts v[kPoints];
      PLANISH_UNROLL for (int y = 0; y < kPoints; ++y) d[y] = across[y][x];
      Scheme::input(d, v);
      PLANISH_UNROLL for (int y = 0; y < kPoints; ++y) hn::StoreU(v[y], kShorts, target + (y * kPoints + x) * step);
    }
  }
}

template <class Scheme>
HWY_INLINE void transform_columns(const ByteWinograd::Output& tiles, const int32_t* sums, int32_t* target) {
  constexpr int kPoints = Scheme::kPoints;
  constexpr int kOutputs = ByteWinograd::kOutputs;
  Integers across[kPoints][kOutputs];
  Integers m[kPoints];
  PLANISH_UNROLL for (int y = 0; y < kPoints; ++y) {
    PLANISH_UNROLL for (int x = 0; x < kPoints; ++x, sums += tiles.point_step) m[x] = hn::LoadU(kIntegers, sums);
    Scheme::output(m, across[y]);
  }
  PLANISH_UNROLL for (int x = 0; x < kOutputs; ++x) {
    Integers column[kOutputs];
    PLANISH_UNROLL for (int y = 0; y < kPoints; ++y) m[y] = across[y][x];
    Scheme::output(m, column);
    PLANISH_UNROLL for (int y = 0; y < kOutputs; ++y) {
      hn::StoreU(hn::ShiftRight<2 * Scheme::kExtraBits>(column[y]), kIntegers,
                 target + y * tiles.row_step + x * tiles.pixel_step);
    }
  }
}

template <class Scheme>
void transform_output(const ByteWinograd::Output& tiles) {
  const ByteWinograd::Output own = tiles;  // A copy cannot alias the stores.
  for (int64_t t = 0; t < own.tiles; ++t)
    for (int64_t c = 0; c < own.columns; c += kLanes)
      transform_columns<Scheme>(own, own.sums + t * own.columns + c,
                                own.target + t * ByteWinograd::kOutputs * own.pixel_step + c);
}

template <class Scheme>
constexpr ByteWinograd kScheme = {Scheme::kPoints, Scheme::kFilter, transform_input<Scheme>, transform_output<Scheme>};
constexpr std::array<ByteWinograd, 2> kKernels = {kScheme<StrideOne>, kScheme<StrideTwo>};

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
const ByteWinograd& byte_winograd(Isa isa, int64_t stride) { return PLANISH_FOR_ISA(isa, kKernels)[stride - 1]; }
}  // namespace planish::cpu
#endif
