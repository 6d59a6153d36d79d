// Norm and Attention.
#include "backend/rows.h"

#include <algorithm>

#include "base/math.h"
#include "cpu/kernels/fold.h"
#include "cpu/kernels/pairs.h"
#include "cpu/tactics.h"
#include "cpu/walk.h"
#include "ir/ops/attention.h"
#include "ir/ops/norm.h"

namespace planish::cpu {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

// Where an operand starts for one element of its outer_loop().
float* start_of(const Launch& launch, const Loop& loop, size_t operand, int64_t index) {
  return floats(operand == 0 ? launch.outputs[0] : launch.inputs[operand - 1]) + offset_of(loop[operand], index);
}

class NormKernel final : public TaskKernel {
 public:
  NormKernel(const Machine& machine, const Step& step)
      : TaskKernel(machine),
        op_(*step.op.as<Norm>()),
        kernel_(fold_kernels(machine.isa).norm),
        rows_(outer_loop(step, 1)),
        length_(step.inputs[0].shape().back()) {
    set_tasks(rows_[0].count(), rows_[0].count() * (length_ / 2 + 50));
  }

 private:
  void run_task(const Launch& launch, int64_t row, std::byte* /*scratch*/) const override {
    const auto at = [&](size_t operand) {
      return operand < rows_.size() ? start_of(launch, rows_, operand, row) : nullptr;
    };
    kernel_({at(0), at(1), at(2), at(3), at(4), length_, static_cast<float>(op_.epsilon), op_.centred});
  }

  Norm op_;
  decltype(FoldKernels::norm) kernel_;
  Loop rows_;
  int64_t length_;
};

// A task packs the keys and values of a head. It takes its queries a few at a time, so that their scores stay in the
// cache from one product to the other.
class AttentionKernel final : public TaskKernel {
 public:
  // With `pairs`, the factors of both products are rounded to bfloat16.
  AttentionKernel(const Machine& machine, const Step& step, bool pairs)
      : TaskKernel(machine),
        pairs_(pairs ? &pair_kernels(machine.isa) : nullptr),
        op_(*step.op.as<Attention>()),
        gemm_(gemm_kernels(machine.isa)),
        weigh_(fold_kernels(machine.isa).attention_weights),
        copy_(copy_kernel(machine.isa, sizeof(float))),
        heads_(outer_loop(step, 2)),
        queries_(step.inputs[0]),
        keys_(step.inputs[1]),
        values_(step.inputs[2]),
        mask_(step.inputs.back()),
        result_(step.outputs[0]),
        panel_(gemm_.lanes * (gemm_.max_vectors == 3 ? 2 : 4)),
        pitch_(round_up(keys_.rows, gemm_.lanes)) {
    constexpr int64_t kRows = 24;  // Whole register tiles of any height.
    // A head to each task, if that makes enough of them: then no two threads pack the same.
    const int64_t pieces = ceil_div(machine.wanted_tasks(), heads_[0].count());
    block_rows_ = std::min(queries_.rows, kRows * (keys_.rows > 256 ? 2 : 1));
    task_rows_ = round_up(ceil_div(queries_.rows, pieces), block_rows_);
    for (int64_t row = 0; row < block_rows_; ++row) {
      query_offsets_.push_back(row * (pairs ? depth_of(queries_.columns) : queries_.row_stride));
      score_offsets_.push_back(row * (pairs ? depth_of(keys_.rows) : pitch_));
    }
    for (int64_t k = 0; k < std::max(keys_.rows, keys_.columns); ++k) counting_.push_back(k);
    reserve(keys_.columns * pitch_ * kFloatBytes);
    values_at_ = reserve(keys_.rows * round_up(values_.columns, gemm_.lanes) * kFloatBytes);
    scores_at_ = reserve(block_rows_ * pitch_ * kFloatBytes);
    mask_at_ = reserve(keys_.rows * kFloatBytes);
    if (pairs)
      rounded_at_ = reserve(
          std::max(keys_.rows * depth_of(keys_.columns), block_rows_ * depth_of(std::max(pitch_, keys_.columns))) *
          kFloatBytes);
    set_tasks(heads_[0].count() * ceil_div(queries_.rows, task_rows_), flops(step) / (2 * gemm_.lanes));
  }

 private:
  enum { kResult, kQuery, kKey, kValue, kMask };

  // As panels of whole vectors, one after another.
  void pack(const Block& from, int64_t depth, int64_t columns, float* panels) const {
    for (int64_t first = 0; first < columns; first += panel_) {
      const int64_t count = std::min(panel_, columns - first);
      const int64_t pitch = round_up(count, gemm_.lanes);
      if (pitch != count) std::fill_n(panels + first * depth, depth * pitch, 0.0F);
      copy_(block_of(floats(from.data) + first * from.column_stride, from.row_stride, from.column_stride),
            block_of(panels + first * depth, pitch), depth, count);
    }
  }

  void pack_pairs(const float* from, float* panels) const {
    const int64_t depth = depth_of(values_.rows);
    for (int64_t first = 0; first < values_.columns; first += panel_) {
      const int64_t count = std::min(panel_, values_.columns - first);
      const int64_t pitch = round_up(count, gemm_.lanes);
      if (pitch != count) std::fill_n(panels + first * depth, depth * pitch, 0.0F);
      for (int64_t row = 0; row < values_.rows; row += 2) {
        const float* even = from + row * values_.row_stride + first;
        pairs_->interleave(even, row + 1 < values_.rows ? even + values_.row_stride : nullptr,
                           panels + first * depth + row / 2 * pitch, count);
      }
    }
  }

  int64_t depth_of(int64_t floats) const { return pairs_ ? ceil_div(floats, 2) : floats; }

  // Rows as a product reads them: as they are, or as pairs in the scratch.
  Block factors(const Block& from, int64_t rows, int64_t columns, std::byte* scratch) const {
    if (!pairs_) return from;
    const Block rounded = {scratch + rounded_at_, depth_of(columns)};
    pairs_->narrow(from, rounded, rows, columns);
    return rounded;
  }

  void multiply(Product whole) const {
    for (; whole.columns > 0; whole.columns -= panel_, whole.b += panel_ * whole.depth, whole.sink.data += panel_) {
      Product panel = whole;
      panel.columns = std::min(panel_, whole.columns);
      (pairs_ ? gemm_.multiply_pairs : gemm_.multiply)(panel);
    }
  }

  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    const int64_t pieces = ceil_div(queries_.rows, task_rows_);
    const auto at = [&](size_t operand) { return start_of(launch, heads_, operand, task / pieces); };
    float* keys = floats(scratch);
    float* values = floats(scratch + values_at_);
    float* scores = floats(scratch + scores_at_);
    const Block key_rows = factors(block_of(at(kKey), keys_.row_stride), keys_.rows, keys_.columns, scratch);
    pack({key_rows.data, 1, key_rows.row_stride}, depth_of(keys_.columns), keys_.rows, keys);
    if (pairs_) {
      pack_pairs(at(kValue), values);
    } else {
      pack(block_of(at(kValue), values_.row_stride), values_.rows, values_.columns, values);
    }

    const int64_t end = std::min(queries_.rows, (task % pieces + 1) * task_rows_);
    for (int64_t row = task % pieces * task_rows_; row < end; row += block_rows_) {
      const int64_t rows = std::min(block_rows_, end - row);
      const Block queries = block_of(at(kQuery) + row * queries_.row_stride, queries_.row_stride);
      multiply({floats(factors(queries, rows, queries_.columns, scratch).data),
                query_offsets_.data(),
                counting_.data(),
                keys,
                nullptr,
                rows,
                depth_of(keys_.columns),
                pitch_,
                {scores, pitch_}});
      for (int64_t r = 0; r < rows; ++r) {
        const float* mask = heads_.size() > kMask ? at(kMask) + (row + r) * mask_.row_stride : nullptr;
        if (mask && mask_.column_stride != 1) {
          copy_(block_of(mask, 0, mask_.column_stride), {scratch + mask_at_}, 1, keys_.rows);
          mask = floats(scratch + mask_at_);
        }
        weigh_(scores + r * pitch_, mask, keys_.rows, static_cast<float>(op_.scale), op_.zeroes_nan);
      }
      multiply({floats(factors(block_of(scores, pitch_), rows, keys_.rows, scratch).data),
                score_offsets_.data(),
                counting_.data(),
                values,
                nullptr,
                rows,
                depth_of(keys_.rows),
                values_.columns,
                {at(kResult) + row * result_.row_stride, result_.row_stride}});
    }
  }

  const PairKernels* pairs_;  // Or null.
  Attention op_;
  const GemmKernels& gemm_;
  decltype(FoldKernels::attention_weights) weigh_;
  Copy copy_;
  Loop heads_;
  Matrix queries_, keys_, values_, mask_, result_;
  int64_t panel_, pitch_;  // Columns of a panel, and of the scores.
  int64_t block_rows_, task_rows_;
  std::vector<int64_t> query_offsets_, score_offsets_, counting_;
  int64_t values_at_, scores_at_, mask_at_, rounded_at_ = 0;
};

}  // namespace

std::vector<Tactic> norm_tactics(const Machine& machine, const Step& step) {
  return only_tactic<NormKernel>("rows", machine, step);
}

std::vector<Tactic> attention_tactics(const Machine& machine, const Step& step) {
  const auto tactic = [&](const char* name, bool pairs) {
    return Tactic{.name = name, .prepare = [&, pairs](WeightStore&) {
                    return std::make_shared<const AttentionKernel>(machine, step, pairs);
                  }};
  };
  if (!machine.multiplies_pairs(step)) return {tactic("heads", false)};
  return {tactic("bf16 heads", true), tactic("heads", false)};
}

}  // namespace planish::cpu
