// A kernel of images that can also compute any rows of its output on demand, as a link of a chain.
#pragma once

#include "cpu/geometry.h"
#include "cpu/machine.h"

namespace planish::cpu {

class RowKernel : public TaskKernel {
 public:
  static constexpr int64_t kOverreadPixels = 320;  // It may read, and ignore, this many past the rows that it needs.

  using TaskKernel::reserved;
  // On the calling thread, with reserved() bytes of scratch. The rows count through the batch, but lie in one image.
  virtual void run_rows(const Launch& launch, const Range& rows, std::byte* scratch) const = 0;

 protected:
  using TaskKernel::TaskKernel;
};

}  // namespace planish::cpu
