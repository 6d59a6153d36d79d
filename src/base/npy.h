// NumPy's .npy files. NumPy has no bfloat16, so that is stored as ml_dtypes stores it: as "<V2".
#pragma once

#include "base/file.h"
#include "base/tensor.h"

namespace planish {

// Format versions 1 to 3, in either byte order, in C or Fortran order. Errors name the file and the cause.
Tensor load_npy(const std::string& path);
Tensor parse_npy(const Bytes& bytes, const std::string& name);  // `name` stands for the file in errors.

// Writes the file whole or not at all.
void save_npy(const Tensor& tensor, const std::string& path);

}  // namespace planish
