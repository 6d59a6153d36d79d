#include "targets.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "backend/prepared_step.h"
#include "backend/weight_store.h"

namespace planish::testing {

namespace {

std::vector<std::unique_ptr<Target>> targets_up_to(std::initializer_list<const char*> caps) {
  std::vector<std::unique_ptr<Target>> found;
  for (const char* cap : caps) {
    setenv("PLANISH_CPU_ISA", cap, 1);
    std::unique_ptr<Target> target = make_cpu_target(3);
    if (found.empty() || found.back()->traits().kind != target->traits().kind) found.push_back(std::move(target));
  }
  unsetenv("PLANISH_CPU_ISA");
  return found;
}

}  // namespace

const std::vector<std::unique_ptr<Target>>& cpu_targets() {
  static const std::vector<std::unique_ptr<Target>> targets = targets_up_to({"baseline", "avx2", "avx512"});
  return targets;
}

const std::vector<std::unique_ptr<Target>>& integer_targets() {
  static const std::vector<std::unique_ptr<Target>> targets = [] {
    auto found = targets_up_to({"avx2", "avx512", "avx512vnni", "amx"});
    std::erase_if(found, [](const std::unique_ptr<Target>& target) { return !target->traits().integers.convs; });
    return found;
  }();
  return targets;
}

std::unique_ptr<Target> best_cpu_target() { return std::move(targets_up_to({"amx"})[0]); }

void expect_right(const Step& step) {
  for (const std::unique_ptr<Target>& target : cpu_targets()) {
    SCOPED_TRACE(target->traits().kind);
    expect_every_tactic_right(*target, step);
  }
}

Operand strided(DType dtype, const Shape& shape, const std::vector<int>& order) {
  Layout layout = {shape, Strides(shape.size()), 3};
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    layout.strides[*axis] = stride;
    stride = stride * shape[*axis] + 1;
  }
  return stored(dtype, layout);
}

Operand dense(DType dtype, const Shape& shape) { return {dtype, dtype, Layout::dense(shape)}; }

Tensor run_tactic(Target& target, const Step& step, const Tactic& tactic, Tensors inputs) {
  WeightStore weights(target);
  const PreparedStep prepared(step, tactic, weights);
  Tensor output = Tensor::zeros({step.outputs[0].dtype, {step.outputs[0].layout.end()}});
  std::vector<std::byte*> buffers;
  for (const Tensor& input : inputs) buffers.push_back(input.data());
  buffers.push_back(output.data());
  std::vector<std::byte*> addresses;
  prepared.run(*target.make_queue(), buffers, target.allocate(prepared.scratch_bytes()).get(), addresses);
  return output;
}

}  // namespace planish::testing
