// Winograd's filters as int16. Its transforms magnify the rounding of bfloat16 fivefold, whereas integers that fill
// their range leave a quarter of a direct bfloat16 convolution's error, and multiply as fast.
#pragma once

#include "cpu/filters.h"

namespace planish::cpu {

// A transformed weight is its integer times the gain of its input channel, the scale of its filter and the factor of
// its point. The inputs take over the gains, so that their channels are rounded as finely as they matter.
class IntegerFilters {
 public:
  IntegerFilters(WeightStore& weights, const Step& step, std::span<const Panel> panels, const WinogradKernels& scheme);

  // [filter point][pair of input channels][width]
  const float* pairs(const Panel& panel) const { return at(pairs_at_ + panel.before * panel_depth()); }
  const float* scales(const Panel& panel) const { return at(scales_at_ + panel.before); }
  const float* gains() const { return at(gains_at_); }  // Zeros fill the last run of channels.
  const float* factors() const { return at(0); }        // For each point of a tile.
  int64_t depth() const { return depth_; }              // In pairs.

 private:
  const float* at(int64_t offset) const { return reinterpret_cast<const float*>(memory_.get()) + offset; }
  int64_t panel_depth() const { return kFilterPoints * kFilterPoints * depth_; }
  Tensor pack(Tensor taps, std::span<const Panel> panels, const WinogradKernels& scheme) const;

  int64_t channels_, depth_;
  int64_t gains_at_, scales_at_, pairs_at_;
  Memory memory_;
};

}  // namespace planish::cpu
