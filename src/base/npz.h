// NumPy's .npz files: .npy files in a zip archive, compressed or not.
#pragma once

#include <map>

#include "base/tensor.h"

namespace planish {

// By the names that np.savez() was given. Errors name the file and the cause.
std::map<std::string, Tensor> load_npz(const std::string& path);

}  // namespace planish
