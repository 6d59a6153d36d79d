#include "cpu/isa.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace planish::cpu {
namespace {

#if defined(__x86_64__)
constexpr std::string_view kNames[] = {"baseline", "neondot", "avx2", "avx512", "avx512vnni", "avx512bf16", "amx"};

// Linux lets a process use AMX only once it has asked, and refuses on a CPU without it.
bool is_granted_amx() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

Isa best_isa(Isa cap) {
  if (cap < Isa::kAvx2 || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2"))
    return Isa::kBaseline;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  if (!avx512 || !__builtin_cpu_supports("avx512vnni")) return std::min(cap, avx512 ? Isa::kAvx512 : Isa::kAvx2);
  if (!__builtin_cpu_supports("avx512bf16")) return std::min(cap, Isa::kAvx512Vnni);
  return cap == Isa::kAmx && is_granted_amx() ? Isa::kAmx : std::min(cap, Isa::kAvx512Bf16);
}
#else
constexpr std::string_view kNames[] = {"neon", "neondot", "avx2", "avx512", "avx512vnni", "avx512bf16", "amx"};

Isa best_isa(Isa /*cap*/) { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? Isa::kNeonDot : Isa::kBaseline; }
#endif

}  // namespace

Isa chosen_isa() {
  const char* variable = std::getenv("PLANISH_CPU_ISA");
  const std::string_view cap = variable != nullptr && *variable != 0 ? variable : "amx";
  if (cap == "neon" || cap == "baseline") return Isa::kBaseline;
  const auto* named = std::ranges::find(kNames, cap);
  if (named == std::end(kNames))
    fail(
        "PLANISH_CPU_ISA is \"{}\": set it to amx, avx512bf16, avx512vnni, avx512, avx2, neondot, neon or baseline, or "
        "unset it",
        cap);
  return best_isa(static_cast<Isa>(named - kNames));
}

std::string_view name_of(Isa isa) { return kNames[static_cast<size_t>(isa)]; }

}  // namespace planish::cpu
