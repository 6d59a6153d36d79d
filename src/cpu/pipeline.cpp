// The ops around a detector's network, spread over the threads.
#include <algorithm>

#include "base/math.h"
#include "cpu/tactics.h"
#include "ir/ops/best_class.h"
#include "ir/ops/letterbox.h"
#include "ir/ops/suppress.h"

namespace planish::cpu {
namespace {

int32_t* integers(std::byte* address) { return reinterpret_cast<int32_t*>(address); }
const Fitting* fittings(const std::byte* address) { return reinterpret_cast<const Fitting*>(address); }

class LetterboxKernel final : public TaskKernel {
 public:
  LetterboxKernel(const Machine& machine, const Step& step)
      : TaskKernel(machine),
        op_(*step.op.as<Letterbox>()),
        room_(step.inputs[0].layout.count() / step.inputs[0].shape()[0]),
        bands_(ceil_div(op_.frame.height, kRows)) {
    set_tasks(step.inputs[0].shape()[0] * bands_, 4 * step.outputs[0].layout.count());
  }

 private:
  static constexpr int kRows = 32;

  void run_task(const Launch& launch, int64_t task, std::byte* /*scratch*/) const override {
    const int64_t picture = task / bands_;
    const auto first = static_cast<int>(task % bands_ * kRows);
    op_.fill({reinterpret_cast<const uint8_t*>(launch.inputs[0]) + picture * room_, static_cast<size_t>(room_)},
             fittings(launch.inputs[1])[picture], first, std::min(first + kRows, op_.frame.height),
             floats(launch.outputs[0]) + picture * 3 * op_.frame.width * op_.frame.height);
  }

  const Letterbox& op_;
  int64_t room_, bands_;
};

class BestClassKernel final : public TaskKernel {
 public:
  BestClassKernel(const Machine& machine, const Step& step) : TaskKernel(machine), step_(step) {
    set_tasks(ceil_div(boxes_, kBoxes), step.inputs[0].layout.count() / 4);
  }

 private:
  static constexpr int64_t kBoxes = 1024;

  void run_task(const Launch& launch, int64_t task, std::byte* /*scratch*/) const override {
    step_.op.as<BestClass>()->find(floats(launch.inputs[0]), step_.inputs[0].layout, task * kBoxes,
                                   std::min((task + 1) * kBoxes, boxes_), floats(launch.outputs[0]),
                                   integers(launch.outputs[1]));
  }

  const Step& step_;
  int64_t boxes_ = step_.outputs[0].layout.count();
};

class SuppressKernel final : public TaskKernel {
 public:
  SuppressKernel(const Machine& machine, const Step& step) : TaskKernel(machine), step_(step) {
    reserve(op_.most_keys(step.inputs[0].shape()) * size_of(DType::kUint64));
    set_tasks(step.inputs[0].shape()[0], step.inputs[1].layout.count());
  }

 private:
  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    std::span<const float> thresholds;
    if (launch.inputs.size() > 4) thresholds = std::span(floats(launch.inputs[4]), step_.inputs[4].layout.count());
    op_.select({step_.inputs[0].layout, floats(launch.inputs[0]), floats(launch.inputs[1]), integers(launch.inputs[2]),
                fittings(launch.inputs[3]), thresholds, floats(launch.outputs[0]), integers(launch.outputs[1]),
                integers(launch.outputs[2])},
               task, reinterpret_cast<uint64_t*>(scratch));
  }

  const Step& step_;
  const Suppress& op_ = *step_.op.as<Suppress>();
};

}  // namespace

std::vector<Tactic> pipeline_tactics(const Machine& machine, const Step& step) {
  if (step.op.as<Letterbox>()) return only_tactic<LetterboxKernel>("bands", machine, step);
  if (step.op.as<BestClass>()) return only_tactic<BestClassKernel>("boxes", machine, step);
  if (step.op.as<Suppress>()) return only_tactic<SuppressKernel>("pictures", machine, step);
  return {};
}

}  // namespace planish::cpu
