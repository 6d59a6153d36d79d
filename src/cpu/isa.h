// The instruction sets that kernels are compiled for.
#pragma once

#include <cstdint>
#include <string_view>

namespace planish::cpu {

// The baseline is what every machine of the architecture has: NEON on Arm. Each includes those before it that
// are of its architecture.
enum class Isa : uint8_t { kBaseline, kNeonDot, kAvx2, kAvx512, kAvx512Vnni, kAvx512Bf16, kAmx };

// The best that this CPU has, and that $PLANISH_CPU_ISA allows. Fails if that names no instruction set.
Isa chosen_isa();
std::string_view name_of(Isa isa);  // As that variable has it.

// Picks among the copies of a table of kernels. Null stands for one that this build lacks.
template <class T>
const T& for_isa(Isa isa, const T& baseline, decltype(&baseline) avx2, decltype(&baseline) avx512) {
  const T* best = isa >= Isa::kAvx512 ? avx512 : isa == Isa::kAvx2 ? avx2 : nullptr;
  return best != nullptr ? *best : baseline;
}

}  // namespace planish::cpu
