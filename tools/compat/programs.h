// The programs that stand in for TensorRT's. Each is `planish` under another name, or `planish NAME`.
#pragma once

#include <span>

namespace planish::cli {

// The program's name comes first in `arguments`. Both return the exit status.
int trtexec(std::span<char*> arguments);
int onnx2trt(std::span<char*> arguments);

}  // namespace planish::cli
