#include "cpu/target.h"

#include <algorithm>
#include <fstream>

#include "backend/chain.h"
#include "backend/host_queue.h"
#include "cpu/integer_matmul.h"
#include "cpu/tactics.h"
#include "ir/ops/attention.h"
#include "ir/ops/conv.h"
#include "ir/ops/gather.h"
#include "ir/ops/matmul.h"
#include "ir/ops/norm.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/pool.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/softmax.h"

namespace planish {
namespace cpu {
namespace {

// Arm gives a part number where x86 gives a name.
std::string cpu_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    if (line.starts_with("model name")) return line.substr(colon + 2);
    if (line.starts_with("CPU part")) return "Arm CPU " + line.substr(colon + 2);
  }
  return "CPU";
}

class CpuTarget final : public Target {
 public:
  explicit CpuTarget(int threads) : machine_(threads) {
    traits_ = {.device = "cpu",
               .name = cpu_name(),
               .kind = fmt::format("cpu-{}", name_of(machine_.isa)),
               .pixel_alignment = sizeof(float),
               .host_memory = true,
               .stores_narrow = false,
               .runs_chains = true,
               .integers = {.convs = machine_.isa != Isa::kBaseline, .stems = true, .subtracts_zero = true}};
    // Virtual machines give many generations of CPU one name; the size of the cache tells most of them apart.
    traits_.model = fmt::format("{}, L2 {} KiB, {}, {} threads", traits_.name, machine_.l2_bytes >> 10, traits_.kind,
                                machine_.pool.threads());
  }

  const TargetTraits& traits() const override { return traits_; }
  Precision precision_for(Precision wanted) const override {
    return wanted == Precision::kBf16 && machine_.isa >= Isa::kAvx512Bf16 ? wanted : Precision::kFp32;
  }

  std::vector<Tactic> tactics(const Step& step, const TacticQuery& query) const override {
    if (step.op.as<Pointwise>()) return pointwise_tactics(machine_, step);
    if (step.op.as<Chain>()) return chain_tactics(machine_, *this, step);
    if (step.op.as<Gather>()) return gather_tactics(machine_, step);
    if (std::vector<Tactic> selecting = selection_tactics(machine_, step); !selecting.empty()) return selecting;
    if (std::vector<Tactic> found = pipeline_tactics(machine_, step); !found.empty()) return found;
    if (step.op.as<MatMul>() && step.inputs[0].dtype == DType::kInt32) return integer_matmul_tactics(machine_, step);
    if (step.op.as<Conv>() && is_byte(step.inputs[0].dtype)) return byte_conv_tactics(machine_, step, query);
    if (step.op.as<Pool>() && is_byte(step.inputs[0].dtype)) return byte_pool_tactics(machine_, step);

    const auto is_float32 = [](const Operand& operand) { return operand.dtype == DType::kFloat32; };
    if (step.inputs.empty() || !is_float32(step.inputs[0]) || step.inputs[0].layout.count() == 0 ||
        !std::all_of(step.outputs.begin(), step.outputs.end(), is_float32))
      return {};
    if (step.op.as<Conv>()) {
      std::vector<Tactic> depthwise = depthwise_tactics(machine_, step);
      return depthwise.empty() ? conv_tactics(machine_, step, query) : depthwise;
    }
    if (step.op.as<MatMul>()) return matmul_tactics(machine_, step);
    if (step.op.as<Attention>()) return attention_tactics(machine_, step);
    if (step.op.as<Norm>()) return norm_tactics(machine_, step);
    if (step.op.as<Pool>()) return pool_tactics(machine_, step);
    if (step.op.as<Reduce>()) return reduce_tactics(machine_, step);
    if (step.op.as<Resize>()) return resize_tactics(machine_, step);
    if (step.op.as<Softmax>()) return softmax_tactics(machine_, step);
    return {};
  }

  Memory allocate(int64_t bytes) override { return allocate_host(bytes); }
  Memory adopt(const Tensor& tensor) override { return {std::make_shared<Tensor>(tensor), tensor.data()}; }
  std::unique_ptr<Queue> make_queue() override { return make_host_queue(); }

 private:
  Machine machine_;
  TargetTraits traits_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Target> make_cpu_target(int threads) {
  constexpr int kMaxThreads = 1024;
  if (threads < 0 || threads > kMaxThreads)
    fail("cannot run on {} threads: give 1 to {}, or 0 for one on each core", threads, kMaxThreads);
  return std::make_unique<cpu::CpuTarget>(threads == 0 ? available_cores() : threads);
}

}  // namespace planish
