#include "cpu/kernels/copy.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/half.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/copy.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

template <int64_t kBytes>
void copy_elements(const Block& from, const Block& to, int64_t rows, int64_t columns) {
  const int64_t from_step = from.column_stride * kBytes;
  const int64_t to_step = to.column_stride * kBytes;
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* source = from.data + row * from.row_stride * kBytes;
    std::byte* target = to.data + row * to.row_stride * kBytes;
    if (from_step == kBytes && to_step == kBytes && columns >= 8) {
      std::memcpy(target, source, columns * kBytes);
    } else {
      for (int64_t c = 0; c < columns; ++c) std::memcpy(target + c * to_step, source + c * from_step, kBytes);
    }
  }
}

// Rows of at least a vector, whose last vector overlaps the one before. A source that does not advance is broadcast.
void copy_rows(const float* source, int64_t source_pitch, bool advances, float* target, int64_t pitch, int64_t rows,
               int64_t columns) {
  const int64_t last = columns - kLanes;
  for (int64_t row = 0; row < rows; ++row, source += source_pitch, target += pitch) {
    if (advances) {
      for (int64_t c = 0; c < last; c += kLanes) store(load(source + c), target + c);
      store(load(source + last), target + last);
    } else {
      const Vec value = splat(*source);
      for (int64_t c = 0; c < last; c += kLanes) store(value, target + c);
      store(value, target + last);
    }
  }
}

// target[row][column] = source[column][row], in squares of four. The last squares overlap the ones before.
void transpose(const float* source, int64_t source_pitch, float* target, int64_t pitch, int64_t rows, int64_t columns) {
#if HWY_TARGET == HWY_SCALAR
  copy_elements<4>(block_of(source, 1, source_pitch), block_of(target, pitch), rows, columns);
#else
  const hn::Full128<float> four;
  for (int64_t next_row = 0; next_row < rows; next_row += 4) {
    const int64_t row = HWY_MIN(next_row, rows - 4);
    for (int64_t next_column = 0; next_column < columns; next_column += 4) {
      const int64_t column = HWY_MIN(next_column, columns - 4);
      const float* in = source + column * source_pitch + row;
      const auto a = hn::LoadU(four, in);
      const auto b = hn::LoadU(four, in + source_pitch);
      const auto c = hn::LoadU(four, in + 2 * source_pitch);
      const auto d = hn::LoadU(four, in + 3 * source_pitch);
      const auto ac_low = hn::InterleaveLower(four, a, c);
      const auto bd_low = hn::InterleaveLower(four, b, d);
      const auto ac_high = hn::InterleaveUpper(four, a, c);
      const auto bd_high = hn::InterleaveUpper(four, b, d);
      float* out = target + row * pitch + column;
      hn::StoreU(hn::InterleaveLower(four, ac_low, bd_low), four, out);
      hn::StoreU(hn::InterleaveUpper(four, ac_low, bd_low), four, out + pitch);
      hn::StoreU(hn::InterleaveLower(four, ac_high, bd_high), four, out + 2 * pitch);
      hn::StoreU(hn::InterleaveUpper(four, ac_high, bd_high), four, out + 3 * pitch);
    }
  }
#endif
}

Block transposed(const Block& block) { return {block.data, block.column_stride, block.row_stride}; }

// Whether there is a vectorised way, for a target whose rows are contiguous.
bool copy_vectors(const Block& from, const Block& to, int64_t rows, int64_t columns) {
  if (to.column_stride != 1) return false;
  const auto* source = reinterpret_cast<const float*>(from.data);
  auto* target = reinterpret_cast<float*>(to.data);
  if (to.row_stride == columns && from.row_stride == columns * from.column_stride) {
    columns *= rows;
    rows = 1;
  }
  if ((from.column_stride == 0 || from.column_stride == 1) && columns >= kLanes) {
    copy_rows(source, from.row_stride, from.column_stride == 1, target, to.row_stride, rows, columns);
    return true;
  }
  if (from.row_stride != 1 || rows < 4 || columns < 4) return false;
  transpose(source, from.column_stride, target, to.row_stride, rows, columns);
  return true;
}

template <int64_t kBytes>
void copy(const Block& from, const Block& to, int64_t rows, int64_t columns) {
  if constexpr (kBytes == sizeof(float))
    if (copy_vectors(from, to, rows, columns) || copy_vectors(transposed(from), transposed(to), columns, rows)) return;
  if (columns < 8 && rows > columns) {
    copy_elements<kBytes>(transposed(from), transposed(to), columns, rows);
  } else {
    copy_elements<kBytes>(from, to, rows, columns);
  }
}

// Where the hardware has no conversion, Highway's does not round as Half does.
constexpr bool kConvertsHalves = kIsAvx || HWY_ARCH_ARM_A64;
constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> kHalves;

void widen_halves(const Block& from, const Block& to, int64_t rows, int64_t columns) {
  const bool vectorised = kConvertsHalves && from.column_stride == 1 && to.column_stride == 1;
  for (int64_t row = 0; row < rows; ++row) {
    const Half* source = reinterpret_cast<const Half*>(from.data) + row * from.row_stride;
    float* target = reinterpret_cast<float*>(to.data) + row * to.row_stride;
    int64_t c = 0;
    for (; vectorised && c + kLanes <= columns; c += kLanes)
      store(hn::PromoteTo(kFloats, hn::LoadU(kHalves, reinterpret_cast<const hwy::float16_t*>(source + c))),
            target + c);
    for (; c < columns; ++c) target[c * to.column_stride] = static_cast<float>(source[c * from.column_stride]);
  }
}

void narrow_to_halves(const Block& from, const Block& to, int64_t rows, int64_t columns) {
  const bool vectorised = kConvertsHalves && from.column_stride == 1 && to.column_stride == 1;
  for (int64_t row = 0; row < rows; ++row) {
    const float* source = reinterpret_cast<const float*>(from.data) + row * from.row_stride;
    Half* target = reinterpret_cast<Half*>(to.data) + row * to.row_stride;
    int64_t c = 0;
    for (; vectorised && c + kLanes <= columns; c += kLanes)
      hn::StoreU(hn::DemoteTo(kHalves, load(source + c)), kHalves, reinterpret_cast<hwy::float16_t*>(target + c));
    for (; c < columns; ++c) target[c * to.column_stride] = Half(source[c * from.column_stride]);
  }
}

constexpr hn::Rebind<uint8_t, hn::ScalableTag<float>> kBytes;

// Floats that hold whole numbers within a byte's range.
void narrow_to_bytes(const Block& from, const Block& to, int64_t rows, int64_t columns) {
  const bool vectorised = from.column_stride == 1 && to.column_stride == 1;
  for (int64_t row = 0; row < rows; ++row) {
    const float* source = reinterpret_cast<const float*>(from.data) + row * from.row_stride;
    uint8_t* target = reinterpret_cast<uint8_t*>(to.data) + row * to.row_stride;
    int64_t c = 0;
    for (; vectorised && c + kLanes <= columns; c += kLanes) {
      const auto whole = hn::BitCast(hn::ScalableTag<uint32_t>(), hn::ConvertTo(kIntegers, load(source + c)));
      hn::StoreU(hn::TruncateTo(kBytes, whole), kBytes, target + c);
    }
    for (; c < columns; ++c)
      target[c * to.column_stride] = static_cast<uint8_t>(static_cast<int>(source[c * from.column_stride]));
  }
}

constexpr std::array<Copy, 4> kKernels = {copy<1>, copy<2>, copy<4>, copy<8>};

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
Copy copy_kernel(Isa isa, int64_t element_bytes) {
  return PLANISH_FOR_ISA(isa, kKernels)[std::countr_zero(static_cast<uint64_t>(element_bytes))];
}
Copy widen_halves_kernel(Isa isa) { return PLANISH_FOR_ISA(isa, widen_halves); }
Copy narrow_to_halves_kernel(Isa isa) { return PLANISH_FOR_ISA(isa, narrow_to_halves); }
Copy narrow_to_bytes_kernel(Isa isa) { return PLANISH_FOR_ISA(isa, narrow_to_bytes); }
}  // namespace planish::cpu
#endif
