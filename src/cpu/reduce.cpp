// Reductions over any axes. Blocks are folded in float and joined in double, so a long sum stays accurate.
#include "ir/ops/reduce.h"

#include <algorithm>

#include "base/math.h"
#include "cpu/kernels/fold.h"
#include "cpu/tactics.h"
#include "cpu/walk.h"

namespace planish::cpu {
namespace {

using Kind = Reduce::Kind;

constexpr int64_t kMaxResults = 64;  // Of a task.
constexpr int64_t kBlockFloats = 4096;

double join(Kind kind, double a, double b) {
  if (kind == Kind::kMax) return std::isnan(a) || a > b ? a : b;
  if (kind == Kind::kMin) return std::isnan(a) || a < b ? a : b;
  return kind == Kind::kProduct ? a * b : a + b;
}

// A task computes neighbouring results, from blocks that run along the densest kept axis and the densest reduced one.
class ReduceKernel final : public TaskKernel {
 public:
  ReduceKernel(const Machine& machine, const Step& step)
      : TaskKernel(machine), kind_(step.op.as<Reduce>()->kind), copy_(copy_kernel(machine.isa, sizeof(float))) {
    const Layout& input = step.inputs[0].layout;
    const Layout& output = step.outputs[0].layout;
    kept_ = simplified({{output.shape, input.strides}, output});
    terms_ = input;
    for (int axis = 0; axis < input.rank(); ++axis) terms_.shape[axis] /= output.shape[axis];
    terms_ = simplified({terms_})[0];

    along_rows_ = kept_[0].shape.back() < 4 || (terms_.shape.back() >= 8 && terms_.strides.back() == 1);
    const FoldKernels& kernels = fold_kernels(machine.isa);
    const Folds& folds = kind_ == Kind::kMax       ? kernels.maximum
                         : kind_ == Kind::kMin     ? kernels.minimum
                         : kind_ == Kind::kProduct ? kernels.product
                                                   : kernels.sum;
    fold_ = along_rows_ ? folds.each_row : folds.each_column;
    block_terms_ = std::min(terms_.shape.back(), along_rows_ ? kBlockFloats : kBlockFloats / kMaxResults);
    block_results_ = std::min({kept_[0].shape.back(), kMaxResults, kBlockFloats / block_terms_});
    reserve(kBlockFloats * sizeof(float));
    set_tasks(output.count() / kept_[0].shape.back() * ceil_div(kept_[0].shape.back(), block_results_),
              input.count() / 4 + 4 * output.count());
  }

 private:
  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    const int64_t extent = kept_[0].shape.back();
    const int64_t across = ceil_div(extent, block_results_);
    const int64_t column = task % across * block_results_;
    const int64_t first = task / across * extent + column;
    const int64_t results = std::min(block_results_, extent - column);
    const float* x = floats(launch.inputs[0]) + offset_of(kept_[0], first);

    std::array<float, kMaxResults> folded;
    std::array<double, kMaxResults> totals;
    const int64_t run = terms_.shape.back();
    const int64_t count = terms_.count();
    for (int64_t term = 0, terms = 0; term < count; term += terms) {
      terms = std::min(block_terms_, run - term % run);
      fold(x + offset_of(terms_, term), results, terms, folded.data(), floats(scratch));
      for (int64_t i = 0; i < results; ++i) totals[i] = term == 0 ? folded[i] : join(kind_, totals[i], folded[i]);
    }
    float* y = floats(launch.outputs[0]) + offset_of(kept_[1], first);
    const double divisor = kind_ == Kind::kMean ? static_cast<double>(count) : 1;
    for (int64_t i = 0; i < results; ++i) y[i * kept_[1].strides.back()] = static_cast<float>(totals[i] / divisor);
  }

  void fold(const float* x, int64_t results, int64_t terms, float* folded, float* scratch) const {
    const int64_t result_step = kept_[0].strides.back();
    const int64_t term_step = terms_.strides.back();
    const Block block = along_rows_ ? block_of(x, result_step, term_step) : block_of(x, term_step, result_step);
    const int64_t rows = along_rows_ ? results : terms;
    const int64_t columns = along_rows_ ? terms : results;
    if (block.column_stride == 1) return fold_(x, block.row_stride, rows, columns, folded);
    copy_(block, block_of(scratch, columns), rows, columns);
    fold_(scratch, columns, rows, columns, folded);
  }

  Kind kind_;
  Copy copy_;
  Loop kept_;     // The input and the output, over the axes that stay.
  Layout terms_;  // The input over the others.
  bool along_rows_;
  Fold fold_;
  int64_t block_terms_, block_results_;
};

}  // namespace

std::vector<Tactic> reduce_tactics(const Machine& machine, const Step& step) {
  return only_tactic<ReduceKernel>("blocks", machine, step);
}

}  // namespace planish::cpu
