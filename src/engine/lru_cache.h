// A few values, of which the least recently used makes way.
#pragma once

#include <algorithm>
#include <list>

namespace planish {

// Values never move.
template <class Key, class Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // Null if it is not there.
  Value* find(const Key& key) {
    const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const auto& e) { return e.first == key; });
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return &found->second;
  }

  Value& insert(Key key, Value value) {
    if (entries_.size() == capacity_) entries_.pop_back();
    return entries_.emplace_front(std::move(key), std::move(value)).second;
  }

 private:
  size_t capacity_;
  std::list<std::pair<Key, Value>> entries_;
};

}  // namespace planish
