#include "cpu/machine.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/math.h"

namespace planish::cpu {
namespace {

constexpr int64_t kCacheLine = 64;
// Handing work to another core, and moving its data there, costs a good part of this.
constexpr int64_t kMinBatchCycles = 8000;

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // Flush-to-zero and denormals-are-zero.
uint64_t float_control() { return __builtin_ia32_stmxcsr(); }
void set_float_control(uint64_t bits) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(bits)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;
uint64_t float_control() {
  uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_float_control(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else
#error "Planish runs on x86-64 and aarch64"
#endif

// Arithmetic on denormals is up to a hundred times slower.
class FlushDenormals {
 public:
  FlushDenormals() { set_float_control(saved_ | kFlushBits); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { set_float_control(saved_); }

 private:
  uint64_t saved_ = float_control();
};

}  // namespace

// The C library reports no cache size on Arm, and a virtual machine may report anything.
Machine::Machine(int threads)
    : isa(chosen_isa()),
      l2_bytes(std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 2 << 20)),
      pool(threads) {}

void TaskKernel::set_tasks(int64_t tasks, int64_t cycles) {
  tasks_ = tasks;
  batch_ = std::max<int64_t>(1, ceil_div(tasks, std::max<int64_t>(1, cycles / kMinBatchCycles)));
}

int64_t TaskKernel::reserve(int64_t bytes) {
  return std::exchange(thread_scratch_, thread_scratch_ + round_up(bytes, kCacheLine));
}

// Each thread's part begins with a line that says what it holds.
int64_t TaskKernel::scratch_pitch() const { return thread_scratch_ == 0 ? 0 : kCacheLine + thread_scratch_; }

int64_t TaskKernel::scratch_bytes() const {
  return thread_scratch_ == 0 ? 0 : scratch_pitch() * threads() + kCacheLine;
}

void TaskKernel::run(Queue& /*queue*/, const Launch& launch) const {
  std::byte* scratch = launch.scratch + -reinterpret_cast<uintptr_t>(launch.scratch) % kCacheLine;
  const int64_t pitch = scratch_pitch();
  if (pitch > 0) scratch += kCacheLine;
  for (int thread = 0; pitch > 0 && thread < threads(); ++thread) held(scratch + thread * pitch) = -1;
  machine_.pool.for_each(ceil_div(tasks_, batch_), [&](int64_t batch, int thread) {
    const FlushDenormals flush;
    for (int64_t task = batch * batch_; task < std::min(tasks_, (batch + 1) * batch_); ++task)
      run_task(launch, task, scratch + thread * pitch);
  });
}

}  // namespace planish::cpu
