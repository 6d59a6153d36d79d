// A convolution's weights, rearranged for its kernels.
#pragma once

#include "backend/weight_store.h"
#include "cpu/kernels/winograd.h"

namespace planish::cpu {

// Neighbouring filters that one register tile computes. They lie in one group and go to one output.
struct Panel {
  int64_t filter = 0;  // The first.
  int64_t columns = 0;
  int64_t width = 0;   // The columns, rounded up to whole vectors.
  int64_t before = 0;  // The widths of the panels before this one.
  int64_t group = 0;
  size_t output = 0;
  int64_t channel = 0;  // Where in the output it starts.
};

// Panels of at most `vectors` vectors. They depend on nothing that a dynamic engine may vary.
std::vector<Panel> panels_of(const Step& step, int64_t lanes, int vectors);

// The numbers of vectors, from 2, that each give fewer panels than the one before.
std::vector<int> tile_widths(const Step& step, int64_t lanes, int max_vectors);

// Whether the weights and the bias are dense, and are floats unless they will be packed beforehand.
bool has_plain_filters(const Step& step);

// [tap][input channel][width], with zeros in the spare columns. `weights` is dense, and has this shape.
void pack_panel(const float* weights, const Shape& shape, const Panel& panel, float* target);

// Constant weights, panel after panel.
Memory packed_filters(WeightStore& weights, const Step& step, std::span<const Panel> panels);
// What `derive` makes of those, as [filter][depth] floats that it may overwrite. `kind` names the result.
Memory derived_filters(WeightStore& weights, const Step& step, std::span<const Panel> panels, std::string_view kind,
                       const std::function<Tensor(const Tensor& taps)>& derive);
// As pairs of input channels in bfloat16. Zeros make each tap's channels even, and bring each panel's depth to a
// multiple of kTileSide.
Memory paired_filters(WeightStore& weights, const Step& step, std::span<const Panel> panels, Isa isa);
// With the transformed points in the place of the taps.
Memory winograd_filters(WeightStore& weights, const Step& step, std::span<const Panel> panels,
                        const WinogradKernels& scheme);

}  // namespace planish::cpu
