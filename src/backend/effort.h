// The levels of tuning.
#pragma once

#include <cstdint>

namespace planish {

// How many tactics are timed, and how carefully. Timing caches hold these numbers.
enum class Effort : uint8_t { kQuick = 1, kNormal = 2, kExhaustive = 3 };

}  // namespace planish
