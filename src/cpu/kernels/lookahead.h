// Fetches what the next task will touch, a few cache lines at a time, while this one computes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace planish::cpu {

// Activations are larger than the caches, and a task touches them in bursts. Left to the hardware, a core would take
// turns at waiting for memory and at computing.
class Lookahead {
 public:
  // Rows of adjacent elements. Those that do not fit in the list are not fetched.
  void add(const void* first, int64_t pitch, int64_t rows, int64_t columns, int64_t element_bytes = sizeof(float)) {
    if (rows <= 0 || columns <= 0 || size_ == list_.size()) return;
    if (pitch == columns) {
      columns *= rows;
      rows = 1;
    }
    list_[size_++] = {static_cast<const char*>(first), pitch * element_bytes, rows, columns * element_bytes};
    lines_ += rows * ((columns * element_bytes + kLine - 1) / kLine);
  }

  // Spreads all that was added over this many steps at most.
  void pace(int64_t steps) { rate_ = std::max(urgent_rate_, lines_ / steps + 1); }
  // What was added so far is wanted sooner, within this many steps.
  void hurry(int64_t steps) { urgent_rate_ = rate_ = lines_ / steps + 1; }

  void step() {
    for (int64_t left = rate_; left > 0 && next_ < size_;) {
      Rows& rows = list_[next_];
      int64_t column = column_;
      for (; left > 0 && column < rows.columns; --left, column += kLine) __builtin_prefetch(rows.first + column, 0, 2);
      column_ = column < rows.columns ? column : 0;
      if (column_ != 0) return;
      rows.first += rows.pitch;
      if (--rows.count == 0) ++next_;
    }
  }

 private:
  static constexpr int64_t kLine = 64;

  struct Rows {  // In bytes.
    const char* first;
    int64_t pitch, count, columns;
  };

  std::array<Rows, 48> list_;
  size_t size_ = 0;
  size_t next_ = 0;
  int64_t column_ = 0;
  int64_t lines_ = 0;
  int64_t rate_ = 0;
  int64_t urgent_rate_ = 0;
};

}  // namespace planish::cpu
