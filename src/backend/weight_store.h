// Constants in a target's memory, shared by all the kernels and plans that use them.
#pragma once

#include <mutex>

#include "backend/target.h"

namespace planish {

// An entry lasts while someone holds it. Thread-safe.
class WeightStore {
 public:
  explicit WeightStore(Target& target) : target_(target) {}

  // pack(constant.tensor()), computed only if it is not here. `packing` tells this arrangement from all others.
  Memory get(const Constant& constant, std::string_view packing, const std::function<Tensor(const Tensor&)>& pack);
  Memory get(const Constant& constant, DType dtype);  // Row-major.
  int64_t bytes() const;                              // Of the entries that are held.

 private:
  struct Entry {
    std::weak_ptr<std::byte> memory;
    int64_t bytes = 0;
  };

  Target& target_;
  mutable std::mutex mutex_;
  std::map<Digest, Entry> entries_;
  size_t sweep_at_ = 0;
};

}  // namespace planish
