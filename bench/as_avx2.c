// Preloaded, it hides AVX-512, VNNI, BF16 and AMX from a process, so that peers with no switch for that run their AVX2
// kernels. Linux turns each CPUID into a fault, and this answers it.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static long allow_cpuid(long allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer(int number, siginfo_t* info, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  if (info->si_code != SI_KERNEL || memcmp((const void*)registers[REG_RIP], "\x0f\xa2", 2) != 0) {
    signal(number, SIG_DFL);  // A real fault, which comes again.
    return;
  }
  const unsigned leaf = registers[REG_RAX], part = registers[REG_RCX];
  unsigned a, b, c, d;
  allow_cpuid(1);
  __cpuid_count(leaf, part, a, b, c, d);
  allow_cpuid(0);
  if (leaf == 7 && part == 0) {
    b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
    c &= ~(bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG | bit_AVX512VPOPCNTDQ);
    d &= ~(bit_AVX512FP16 | bit_AMX_BF16 | bit_AMX_TILE | bit_AMX_INT8);
  } else if (leaf == 7 && part == 1) {
    a = d = 0;  // AVX-VNNI, AVX-512 BF16, and all that came later.
  }
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
  const struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &action, NULL);
  if (allow_cpuid(0) == 0) return;
  fputs("--as-avx2 needs a CPU with cpuid_fault among the flags of /proc/cpuinfo\n", stderr);
  _exit(1);
}
