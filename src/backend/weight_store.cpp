#include "backend/weight_store.h"

namespace planish {

Memory WeightStore::get(const Constant& constant, std::string_view packing,
                        const std::function<Tensor(const Tensor&)>& pack) {
  std::unique_lock lock(mutex_);
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.memory.expired(); });
    sweep_at_ = 2 * entries_.size() + 64;
  }
  const Digest key = constant.id().with(packing);
  if (Memory memory = entries_[key].memory.lock()) return memory;

  // Threads pack side by side. Where two want the same, the first to finish wins.
  lock.unlock();
  const Tensor packed = pack(constant.tensor());
  Memory own = target_.adopt(packed);
  lock.lock();
  if (Memory memory = entries_[key].memory.lock()) return memory;
  entries_[key] = {own, packed.bytes()};
  return own;
}

Memory WeightStore::get(const Constant& constant, DType dtype) {
  return get(constant, name_of(dtype), [&](const Tensor& tensor) { return tensor.cast(dtype); });
}

int64_t WeightStore::bytes() const {
  const std::lock_guard lock(mutex_);
  int64_t total = 0;
  for (const auto& [key, entry] : entries_) total += entry.memory.expired() ? 0 : entry.bytes;
  return total;
}

}  // namespace planish
