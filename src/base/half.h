// The 16-bit floats, as storage. Conversions round to nearest, ties to even.
#pragma once

#include <bit>
#include <cstdint>

namespace planish {

struct Half {
  uint16_t bits = 0;

  Half() = default;
  explicit Half(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7fffffff;
    uint32_t result = 0;
    if (magnitude >= 0x47800000) {  // 65536 and up.
      result = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude < 0x38800000) {  // Subnormal: beside 0.5, a float's last place is a half's, 2^-24.
      result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
    } else {
      result = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
    }
    bits = static_cast<uint16_t>(result | (word >> 16 & 0x8000));
  }

  explicit operator float() const {
    const uint32_t magnitude = bits & 0x7fffU;
    uint32_t result = (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000 : 0x38000000);
    if (magnitude < 0x400) result = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>(result | (bits & 0x8000U) << 16);
  }
};

struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const bool nan = (word & 0x7fffffff) > 0x7f800000;
    bits = static_cast<uint16_t>((nan ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16);
  }

  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

}  // namespace planish
