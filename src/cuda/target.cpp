#include "cuda/target.h"

#include "backend/plugin_tactic.h"
#include "cuda/gpu_target.h"
#include "cuda/queue.h"
#include "cuda/tactics.h"

namespace planish {
namespace cuda {
namespace {

class CudaTarget final : public GpuTarget {
 public:
  CudaTarget(int ordinal, Device device, std::shared_ptr<Programs> programs)
      : GpuTarget(device.gpu(), device.name(), fmt::format("cuda:{}", ordinal), programs),
        device_(std::move(device)),
        programs_(std::move(programs)),
        uploads_(device_.make_stream()) {}

  std::vector<Tactic> tactics(const Step& step, const TacticQuery& query) const override {
    if (runs_plugin(step)) return {plugin_tactic(step)};
    std::vector<Tactic> tactics;
    for (Candidate& candidate : candidates(step, query, gpu())) {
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
};

}  // namespace
}  // namespace cuda

int cuda_device_count() { return cuda::driver().problem.empty() ? cuda::driver().devices : 0; }

std::string cuda_device_kind(int ordinal) { return cuda::describe_gpu(ordinal).gpu.kind(); }

std::unique_ptr<Target> make_cuda_target(int ordinal, bool may_compile) {
  const cuda::Device device(ordinal);
  return std::make_unique<cuda::CudaTarget>(ordinal, device, std::make_shared<cuda::Programs>(device, may_compile));
}

}  // namespace planish
