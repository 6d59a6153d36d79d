// A kernel together with the constants that it reads by address.
#pragma once

#include "backend/tactic.h"

namespace planish {

class PreparedStep {
 public:
  // The step must outlive this.
  PreparedStep(const Step& step, const Tactic& tactic, WeightStore& weights);

  const Step& step() const { return *step_; }
  const std::string& tactic() const { return tactic_; }
  bool on_host() const { return on_host_; }
  bool recordable() const;  // Neither the reference nor a plugin is: they do more than launch our kernels.
  int64_t scratch_bytes() const { return kernel_->scratch_bytes(); }

  // `buffers` has the start of each buffer that the operands name. `addresses` is only room to work in.
  void run(Queue& queue, std::span<std::byte* const> buffers, std::byte* scratch,
           std::vector<std::byte*>& addresses) const;

 private:
  const Step* step_;
  std::string tactic_;
  bool on_host_;
  std::shared_ptr<const Kernel> kernel_;
  std::vector<Memory> constants_;  // For each input; null unless it is a constant that the kernel has not packed.
};

}  // namespace planish
