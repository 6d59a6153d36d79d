// What a GPU that is here and one that is absent share, so that both ask for the same kernels.
#pragma once

#include "cuda/cubins.h"

namespace planish::cuda {

TargetTraits traits_of(const Gpu& gpu, const std::string& name, std::string device);
// The GPU of that kind that TargetTraits::model stands for. The typical one, with no name, if it stands for none.
NamedGpu gpu_of_model(Gpu typical, const std::string& model);

class GpuTarget : public Target {
 public:
  const TargetTraits& traits() const final { return traits_; }
  Precision precision_for(Precision wanted) const final;

  void compile(std::span<const std::string> sources) final { cubins_->compile(sources); }
  bool is_compiled(const std::string& source) const final { return cubins_->is_compiled(source); }
  int64_t compilations() const final { return cubins_->compilations(); }
  int compiler_major() const final { return cubins_->compiler_major(); }
  Binaries binaries(std::span<const std::string> sources) const final { return cubins_->binaries(sources); }
  void add_binaries(const Binaries& binaries) final { cubins_->add_binaries(binaries); }

 protected:
  GpuTarget(const Gpu& gpu, const std::string& name, std::string device, std::shared_ptr<Cubins> cubins)
      : gpu_(gpu), traits_(traits_of(gpu, name, std::move(device))), cubins_(std::move(cubins)) {}

  const Gpu& gpu() const { return gpu_; }
  static bool runs_plugin(const Step& step);  // Whether it is a plugin's node, with a kernel for GPUs.

 private:
  const Gpu gpu_;
  const TargetTraits traits_;
  const std::shared_ptr<Cubins> cubins_;
};

}  // namespace planish::cuda
