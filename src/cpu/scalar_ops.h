// The steps of the interpreter that are not vectorised: conversions, integers, doubles and rare functions.
#pragma once

#include "cpu/kernels/copy.h"
#include "cpu/kernels/elementwise.h"

namespace planish::cpu {

// The type that the interpreter holds a value in: float32 (for narrower floats, bools and bytes too), float64, int64
// (for the other narrower integers too) or uint64.
DType held_as(DType dtype);

Copy load_kernel(Isa isa, DType dtype);   // From a type to held_as(it).
Copy store_kernel(Isa isa, DType dtype);  // And back.

// Between the held forms of two types.
Operation cast_operation(DType from, DType to);
// Any function of operands of one of the four held types, a select's condition aside. Integers do not yet wrap to a
// narrower type.
Operation scalar_operation(Fn fn, DType held);

}  // namespace planish::cpu
