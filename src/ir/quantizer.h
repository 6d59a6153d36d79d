// How 8-bit integers stand for real numbers.
#pragma once

#include "ir/expr.h"

namespace planish {

// real = (integer - zero) * scale
struct Quantizer {
  DType dtype = DType::kInt8;  // Or kUint8.
  float scale = 1;             // Normal, and positive.
  int zero = 0;

  int lowest() const { return dtype == DType::kInt8 ? -128 : 0; }
  Term quantize(Term real) const;  // Rounds ties to even, and saturates.
  Term dequantize(Term integer, DType to) const;

  bool operator==(const Quantizer&) const = default;
};

std::string to_string(const Quantizer& quantizer);

inline bool is_byte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUint8; }

// What a target's kernels do with such integers.
struct IntegerSupport {
  bool convs = false;             // Of one group, with constant weights. They also quantise and read residuals.
  bool stems = false;             // Even with very few channels.
  bool subtracts_zero = false;    // If not, Conv::zero is 0: the bias makes up for it, and x is padded beforehand.
  bool ends_float_convs = false;  // Convolutions of floats quantise and read such residuals too.
};

}  // namespace planish
