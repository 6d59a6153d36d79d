#include "backend/trial.h"

#include <algorithm>
#include <cmath>

#include "ir/ops/conv.h"
#include "ir/ops/pool.h"

namespace planish {
namespace {

constexpr int64_t kGuardElements = 4096;  // After each output, to catch writes past its end.

}  // namespace

Trial::Trial(Target& target, Queue& queue, const Step& step, const PreparedStep& baseline, Guard guard)
    : target_(target), queue_(queue), step_(step), guard_(std::move(guard)) {
  const auto add = [&](const Operand& operand, bool written) {
    if (operand.constant) return;
    auto region = std::find_if(regions_.begin(), regions_.end(),
                               [&](const Region& other) { return other.buffer == operand.buffer; });
    if (region == regions_.end()) region = regions_.insert(region, {operand.buffer, operand.dtype, 1, false});
    region->count = std::max(region->count, operand.layout.end() + (written ? kGuardElements : 0));
    region->written = region->written || written;
    buffers_.resize(std::max<size_t>(buffers_.size(), operand.buffer + 1));
  };
  for (const Operand& input : step.inputs) add(input, false);
  for (const Operand& output : step.outputs) add(output, true);

  for (const Region& region : regions_) {
    const int64_t bytes = region.count * size_of(region.dtype);
    found_.push_back(target.allocate(bytes));
    expected_.push_back(region.written ? target.allocate(bytes) : found_.back());
    if (!region.written) randomize(found_.back().get(), region);
  }
  try {
    compute(baseline, expected_);
  } catch (const Error&) {
    if (!baseline.on_host()) throw;
    // A reference refuses an index of 1 along an axis of 1, where kernels clamp it.
    for (size_t i = 0; i < regions_.size(); ++i)
      if (!regions_[i].written && !is_float(regions_[i].dtype))
        queue.fill(found_[i].get(), 0, regions_[i].count * size_of(regions_[i].dtype));
    compute(baseline, expected_);
  }
}

// Random integers are only zeros and ones, as they may be indices. A convolution's bytes get the bits of floats.
void Trial::randomize(std::byte* memory, const Region& region) {
  queue_.fill_random(memory, region.dtype, region.count, region.buffer);
  if (is_byte(region.dtype) && (step_.op.as<Conv>() || step_.op.as<Pool>()))
    queue_.fill_random(memory, DType::kFloat32, region.count / size_of(DType::kFloat32), region.buffer);
}

void Trial::reserve_scratch(const PreparedStep& prepared) {
  if (prepared.scratch_bytes() <= scratch_bytes_) return;
  queue_.synchronize();
  scratch_bytes_ = prepared.scratch_bytes();
  scratch_ = target_.allocate(scratch_bytes_);
}

void Trial::guarded(const PreparedStep& prepared, const std::function<void()>& work) const {
  guard_ ? guard_(prepared, work) : work();
}

void Trial::run(const PreparedStep& prepared) { prepared.run(queue_, buffers_, scratch_.get(), addresses_); }

// Outputs start as NaNs (or all ones), unless the step also reads their buffer.
void Trial::compute(const PreparedStep& prepared, const std::vector<Memory>& outputs) {
  for (size_t i = 0; i < regions_.size(); ++i) {
    const Region& region = regions_[i];
    buffers_[region.buffer] = outputs[i].get();
    if (!region.written) continue;
    const auto reads = [&](const Operand& input) { return input.buffer == region.buffer; };
    if (std::any_of(step_.inputs.begin(), step_.inputs.end(), reads)) {
      randomize(outputs[i].get(), region);
    } else {
      queue_.fill(outputs[i].get(), 0xff, region.count * size_of(region.dtype));
    }
  }
  reserve_scratch(prepared);
  if (prepared.scratch_bytes() > 0) queue_.fill(scratch_.get(), 0xff, prepared.scratch_bytes());
  guarded(prepared, [&] {
    run(prepared);
    queue_.synchronize();
  });
}

double Trial::error(const PreparedStep& candidate) {
  compute(candidate, found_);
  double worst = 0;
  for (size_t i = 0; i < regions_.size(); ++i) {
    if (!regions_[i].written) continue;
    const Difference sums = queue_.compare(found_[i].get(), expected_[i].get(), regions_[i].dtype, regions_[i].count);
    if (sums.error == 0) continue;
    const double relative = std::sqrt(sums.error / sums.norm);
    worst = std::isnan(relative) ? INFINITY : std::max(worst, relative);
  }
  return worst;
}

double Trial::tolerance() const {
  const auto of = [](DType dtype) {
    if (dtype == DType::kBFloat16) return 2e-2;
    return dtype == DType::kFloat16 ? 3e-3 : is_float(dtype) ? 2e-5 : 0;
  };
  const Conv* conv = step_.op.as<Conv>();
  const bool rounds =
      conv && conv->epilogue && std::ranges::count(conv->epilogue->code, Fn::kRound, &Instruction::fn) > 0;
  double widest = 0;
  for (const Operand& output : step_.outputs) {
    widest = std::max({widest, of(output.dtype), of(output.logical)});
    // A result near a tie may fall to either side.
    if (conv && (is_byte(output.dtype) || rounds)) widest = of(DType::kBFloat16);
    if (is_float(output.dtype) && step_.precision != Precision::kFp32)
      widest = std::max({widest, of(DType::kFloat16), of(activation_type(step_.precision))});
  }
  return widest;
}

double Trial::seconds(const PreparedStep& candidate, int repeats) {
  for (size_t i = 0; i < regions_.size(); ++i) buffers_[regions_[i].buffer] = found_[i].get();
  reserve_scratch(candidate);
  double total = 0;
  guarded(candidate, [&] {
    const std::unique_ptr<Recording> recording =
        candidate.recordable() ? queue_.record(repeats, [&](size_t) { run(candidate); }) : nullptr;
    if (recording) recording->replay();  // Hides the cost of launching from the timed replay.
    total = queue_.seconds([&] {
      if (recording) return recording->replay();
      for (int i = 0; i < repeats; ++i) run(candidate);
    });
  });
  return total / repeats;
}

}  // namespace planish
