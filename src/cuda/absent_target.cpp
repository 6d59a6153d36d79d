#include "cuda/absent_target.h"

#include "backend/host_queue.h"
#include "backend/reference_tactic.h"
#include "cuda/gpu_target.h"
#include "cuda/kinds.h"
#include "cuda/tactics.h"

namespace planish {
namespace cuda {
namespace {

class AbsentTarget final : public GpuTarget {
 public:
  AbsentTarget(const NamedGpu& like, std::shared_ptr<Cubins> cubins)
      : GpuTarget(like.gpu, like.name, like.gpu.kind(), cubins), cubins_(std::move(cubins)) {}

  std::vector<Tactic> tactics(const Step& step, const TacticQuery& query) const override {
    if (runs_plugin(step)) return {imitation(step, "plugin", "")};
    std::vector<Tactic> tactics;
    for (Candidate& candidate : candidates(step, query, gpu()))
      tactics.push_back(imitation(step, std::move(candidate.name), candidate.source));
    return tactics;
  }

  Memory allocate(int64_t bytes) override { return allocate_host(bytes); }
  Memory adopt(const Tensor& tensor) override { return {std::make_shared<Tensor>(tensor), tensor.data()}; }
  std::unique_ptr<Queue> make_queue() override { return make_host_queue(); }

 private:
  Tactic imitation(const Step& step, std::string name, const std::string& source) const {
    return {.name = std::move(name),
            .source = source,
            .packed_inputs = reference_tactic(step).packed_inputs,
            .prepare = [&step, cubins = cubins_, source](WeightStore& weights) {
              if (!source.empty()) cubins->binary(source);  // Fails if NVRTC did, so that another tactic is taken.
              return reference_tactic(step).prepare(weights);
            }};
  }

  const std::shared_ptr<Cubins> cubins_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Target> make_absent_cuda_target(const std::string& kind, const std::string& model) {
  for (const cuda::GpuKind& known : cuda::kGpuKinds) {
    if (known.typical().kind() != kind) continue;
    const cuda::NamedGpu like = cuda::gpu_of_model(known.typical(), model);
    return std::make_unique<cuda::AbsentTarget>(like, std::make_shared<cuda::Cubins>(like.gpu));
  }
  fail("\"{}\" is no kind of GPU that Planish knows", kind);
}

}  // namespace planish
