// Gives the tactic named by $FAULTY_TACTIC the fault $FAULT: "crash", "hang" or "wrong".
#include <unistd.h>

#include "backend/candidates.h"
#include "cuda/queue.h"

namespace planish {
namespace {

constexpr const char* kEndlessKernel = R"(.version 6.0
.target sm_50
.address_size 64
.entry endless() { again: membar.gl; bra again; })";

class FaultyKernel final : public Kernel {
 public:
  explicit FaultyKernel(std::shared_ptr<const Kernel> right) : right_(std::move(right)) {}

  int64_t scratch_bytes() const override { return right_->scratch_bytes(); }

  void run(Queue& queue, const Launch& launch) const override {
    std::vector<std::byte*> outputs(launch.outputs.begin(), launch.outputs.end());
    if (fault_ == "crash") outputs[0] = reinterpret_cast<std::byte*>(0x1000);
    if (fault_ == "hang") hang(queue);
    right_->run(queue, {launch.inputs, outputs, launch.scratch});
    if (fault_ == "wrong") queue.fill(outputs[0], 0x55, 16);
  }

 private:
  static void hang(Queue& queue) {
    const auto* gpu = dynamic_cast<cuda::CudaQueue*>(&queue);
    while (!gpu) pause();
    const cuda::ContextScope scope = gpu->device().enter();
    cuda::ModuleHandle module = nullptr;
    cuda::Function function = nullptr;
    cuda::driver().load_module(&module, kEndlessKernel);
    cuda::driver().module_function(&function, module, "endless");
    cuda::driver().launch(function, 1, 1, 1, 1, 1, 1, 0, gpu->stream(), nullptr, nullptr);
  }

  const std::string fault_ = std::getenv("FAULT");
  std::shared_ptr<const Kernel> right_;
};

}  // namespace

std::vector<Tactic> real_candidates(const Target&, const Step&, const TacticQuery&) asm("__real_" WRAPPED);
std::vector<Tactic> faulty_candidates(const Target&, const Step&, const TacticQuery&) asm("__wrap_" WRAPPED);

std::vector<Tactic> faulty_candidates(const Target& target, const Step& step, const TacticQuery& query) {
  std::vector<Tactic> tactics = real_candidates(target, step, query);
  for (Tactic& tactic : tactics) {
    if (tactic.name != std::getenv("FAULTY_TACTIC")) continue;
    tactic.prepare = [right = tactic.prepare](WeightStore& weights) {
      return std::make_shared<const FaultyKernel>(right(weights));
    };
  }
  return tactics;
}

}  // namespace planish
