#include "cuda/overlap.h"

#include <algorithm>

namespace planish::cuda {
namespace {

constexpr size_t kMostFootprints = 256;  // Each kernel is compared with them all.

// Bytes from the first to the last, leaving out the axes that move by multiples of `period`, unless that is 0.
int64_t span_of(const Footprint& footprint, int64_t period) {
  int64_t span = footprint.element_bytes;
  for (size_t axis = 0; axis < footprint.shape.size(); ++axis)
    if (period == 0 || footprint.strides[axis] % period != 0)
      span += (footprint.shape[axis] - 1) * footprint.strides[axis];
  return span;
}

}  // namespace

Footprint::Footprint(const Operand& operand, const std::byte* address, bool written)
    : first(reinterpret_cast<intptr_t>(address)), element_bytes(size_of(operand.dtype)), written(written) {
  for (int axis = 0; axis < operand.layout.rank(); ++axis) {
    const int64_t extent = operand.shape()[axis];
    const int64_t stride = operand.layout.strides[axis] * element_bytes;
    if (extent <= 1 || stride == 0) continue;
    first += std::min<int64_t>(0, (extent - 1) * stride);
    shape.push_back(extent);
    strides.push_back(std::abs(stride));
  }
}

bool may_overlap(const Footprint& a, const Footprint& b) {
  if (a.first > b.first) return may_overlap(b, a);
  const int64_t distance = b.first - a.first;
  if (distance >= span_of(a, 0)) return false;
  // Seen as rows of some length, they may lie in different columns.
  const auto separates = [&](int64_t period) {
    return distance % period >= span_of(a, period) && distance % period + span_of(b, period) <= period;
  };
  return std::none_of(a.strides.begin(), a.strides.end(), separates) &&
         std::none_of(b.strides.begin(), b.strides.end(), separates);
}

bool RunningKernels::add(const Step& step, const Launch& launch, bool may_skip_wait, bool release_early) {
  std::vector<Footprint> own;
  for (size_t i = 0; i < step.inputs.size(); ++i)
    if (!step.inputs[i].constant) own.emplace_back(step.inputs[i], launch.inputs[i], false);
  for (size_t i = 0; i < step.outputs.size(); ++i) own.emplace_back(step.outputs[i], launch.outputs[i], true);

  bool independent = may_skip_wait && !footprints_.empty() && footprints_.size() < kMostFootprints;
  for (const Footprint& a : own)
    for (const Footprint& b : footprints_)
      independent = independent && !((a.written || b.written) && may_overlap(a, b));
  // A kernel that waits releases the next one only once all before it have ended, unless it does so early.
  if (!independent && !release_early) footprints_.clear();
  footprints_.insert(footprints_.end(), own.begin(), own.end());
  return independent;
}

}  // namespace planish::cuda
