// NonZero, TopK and Nms. Their references are already the right algorithms, so each line is a task that runs one in
// place.
#include <algorithm>

#include "cpu/tactics.h"
#include "ir/ops/nms.h"
#include "ir/ops/non_zero.h"
#include "ir/ops/top_k.h"

namespace planish::cpu {
namespace {

constexpr int64_t kCyclesPerElement = 20;

// One of the equal parts, each of this shape, that a dense operand is made of.
Tensor part_of(const Operand& operand, const std::byte* first, Shape shape, int64_t index) {
  TensorType type{operand.dtype, std::move(shape)};
  const std::shared_ptr<const std::byte> borrowed(std::shared_ptr<void>(), first + index * type.bytes());
  return {std::move(type), borrowed};
}

template <class T>
class LinesKernel final : public TaskKernel {
 public:
  LinesKernel(const Machine& machine, const Step& step) : TaskKernel(machine), step_(step) {
    const Layout& lines = step.inputs[kIsNms ? 1 : 0].layout;
    extent_ = lines.shape.back();
    set_tasks(lines.count() / extent_, lines.count() * kCyclesPerElement);
  }

 private:
  static constexpr bool kIsNms = std::is_same_v<T, Nms>;

  void run_task(const Launch& launch, int64_t task, std::byte* /*scratch*/) const override {
    std::vector<Tensor> inputs;
    const auto take = [&](Shape shape, int64_t index) {
      inputs.push_back(part_of(step_.inputs[inputs.size()], launch.inputs[inputs.size()], std::move(shape), index));
    };
    if constexpr (kIsNms) {
      const int64_t image = task / step_.inputs[1].shape()[1];
      take({1, extent_, 4}, image);
      take({1, 1, extent_}, task);
      take({}, 0);
      take({}, 0);
      if (step_.inputs.size() > 4) take({1, extent_}, image);
    } else {
      take({extent_}, task);
    }
    std::vector<Tensor> outputs;
    for (size_t i = 0; i < step_.outputs.size(); ++i)
      outputs.push_back(
          part_of(step_.outputs[i], launch.outputs[i], {step_.outputs[i].layout.count() / tasks()}, task));
    step_.op.as<T>()->reference(inputs, outputs);
  }

  const Step& step_;
  int64_t extent_ = 0;
};

}  // namespace

std::vector<Tactic> selection_tactics(const Machine& machine, const Step& step) {
  const auto suits = [](const Operand& x) { return x.dtype == x.logical && x.layout.count() > 0; };
  if (!std::ranges::all_of(step.inputs, suits) || !std::ranges::all_of(step.outputs, suits)) return {};
  if (step.op.as<NonZero>()) return only_tactic<LinesKernel<NonZero>>("lines", machine, step);
  if (step.op.as<TopK>()) return only_tactic<LinesKernel<TopK>>("lines", machine, step);
  return step.op.as<Nms>() ? only_tactic<LinesKernel<Nms>>("lines", machine, step) : std::vector<Tactic>();
}

}  // namespace planish::cpu
