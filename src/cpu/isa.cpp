#include "cpu/isa.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace planish::cpu {
namespace {

Isa best_isa() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
    return Isa::kBaseline;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return avx512 ? Isa::kAvx512 : Isa::kAvx2;
#else
  return Isa::kBaseline;
#endif
}

}  // namespace

Isa chosen_isa() {
  const char* variable = std::getenv("PLANISH_CPU_ISA");
  const std::string_view cap = variable != nullptr ? variable : "";
  if (cap.empty() || cap == "avx512") return best_isa();
  if (cap == "avx2") return std::min(best_isa(), Isa::kAvx2);
  if (cap == "neon" || cap == "baseline") return Isa::kBaseline;
  fail("PLANISH_CPU_ISA is \"{}\": set it to avx512, avx2, neon or baseline, or unset it", cap);
}

std::string_view name_of(Isa isa) {
  if (isa != Isa::kBaseline) return isa == Isa::kAvx512 ? "avx512" : "avx2";
#if defined(__aarch64__)
  return "neon";
#else
  return "baseline";
#endif
}

}  // namespace planish::cpu
