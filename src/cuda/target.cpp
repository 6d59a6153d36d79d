#include "cuda/target.h"

#include "backend/plugin_tactic.h"
#include "cuda/queue.h"
#include "cuda/tactics.h"
#include "ir/ops/plugin.h"

namespace planish {
namespace cuda {
namespace {

class CudaTarget final : public Target {
 public:
  explicit CudaTarget(int ordinal)
      : device_(ordinal), programs_(std::make_shared<Programs>(device_)), uploads_(device_.make_stream()) {
    const Gpu& gpu = device_.gpu();
    traits_ = {.device = fmt::format("cuda:{}", ordinal),
               .name = device_.name(),
               .kind = gpu.kind(),
               .model = fmt::format("{} {} with {} SMs", gpu.kind(), device_.name(), gpu.sms),
               .pixel_alignment = 16,
               .integers = {.convs = gpu.capability >= 75, .ends_float_convs = true}};
  }

  const TargetTraits& traits() const override { return traits_; }

  Precision precision_for(Precision wanted) const override {
    if (wanted == Precision::kFp16 || wanted == Precision::kInt8) return Precision::kFp16;
    return device_.gpu().capability >= 80 ? wanted : Precision::kFp32;
  }

  std::vector<Tactic> tactics(const Step& step, const TacticQuery& query) const override {
    if (const Plugin* plugin = step.op.as<Plugin>(); plugin && plugin->node->op->gpu.run) return {plugin_tactic(step)};
    std::vector<Tactic> tactics;
    for (Candidate& candidate : candidates(step, query, device_.gpu())) {
      tactics.push_back(
          {.name = std::move(candidate.name),
           .source = candidate.source,
           .packed_inputs = candidate.packed_inputs,
           .prepare = [&step, programs = programs_, source = candidate.source, setting = candidate.setting,
                       prepare = std::move(candidate.prepare)](WeightStore& weights) {
             return prepare(step, programs->load(source), setting, weights);
           }});
    }
    return tactics;
  }

  void compile(std::span<const std::string> sources) override { programs_->compile(sources); }
  bool is_compiled(const std::string& source) const override { return programs_->is_compiled(source); }
  int64_t compilations() const override { return programs_->compilations(); }
  Binaries binaries(std::span<const std::string> sources) const override { return programs_->binaries(sources); }
  void add_binaries(const Binaries& binaries) override { programs_->add_binaries(binaries); }

  Memory allocate(int64_t bytes) override { return device_.allocate(bytes); }

  // It waits for the copy, since kernels read weights without waiting for anything.
  Memory adopt(const Tensor& tensor) override {
    Memory memory = allocate(tensor.bytes());
    const ContextScope scope = device_.enter();
    if (tensor.bytes() > 0) driver().upload(memory.get(), tensor.data(), tensor.bytes(), uploads_.get());
    driver().synchronize(uploads_.get());
    return memory;
  }

  std::unique_ptr<Queue> make_queue() override { return std::make_unique<CudaQueue>(device_, programs_); }

 private:
  Tactic plugin_tactic(const Step& step) const {
    const auto with_device = [device = device_](const std::function<void()>& work) {
      const ContextScope scope = device.enter();
      work();
    };
    return gpu_plugin_tactic(step, with_device,
                             [](Queue& queue) -> void* { return static_cast<CudaQueue&>(queue).stream(); });
  }

  const Device device_;
  const std::shared_ptr<Programs> programs_;
  const Owned<Stream> uploads_;
  TargetTraits traits_;
};

}  // namespace
}  // namespace cuda

int cuda_device_count() { return cuda::driver().problem.empty() ? cuda::driver().devices : 0; }

std::unique_ptr<Target> make_cuda_target(int ordinal) { return std::make_unique<cuda::CudaTarget>(ordinal); }

}  // namespace planish
