// What the families of convolutions and poolings share: geometry, weights and the epilogue.
#pragma once

#include "cuda/kernels/conv.h"
#include "cuda/tactics/family.h"
#include "ir/ops/conv.h"

namespace planish::cuda {

// Nothing if the step is no Conv or Pool, or has more than three spatial axes or kMaxParts outputs, or a zero.
std::optional<Geometry> geometry_of(const Step& step);
Image image_of(const Layout& layout);

// Whether kernels have a Vector of it.
inline bool has_vectors(DType dtype) { return computes_as_float32(dtype) || is_byte(dtype); }
// Of the weights that meet a Conv's input.
DType factor_type(const Step& step);
// Whether the weights and the bias of a Conv can be packed, and its input has vectors, and is not empty.
bool has_packable_weights(const Step& step);
inline constexpr uint32_t kWeightsAndBias = 0b110;

class WeightPacker {
 public:
  WeightPacker(const Operand& weights, const Tensor& elements, int64_t count);

  // Ignores a filter, channel or tap past the last, so that tiles may overhang.
  void put(int64_t position, int64_t filter, int64_t channel, int64_t tap) {
    if (filter < filters_ && channel < channels_ && tap < taps_)
      to_[position] = from_[(filter * channels_ + channel) * taps_ + tap];
  }
  const Tensor& packed() const { return packed_; }

 private:
  int64_t filters_, channels_, taps_;
  Tensor source_, packed_;
  const float* from_;
  float* to_;
};

// The weights of a Conv as `count` elements of `dtype`, zero where `pack` puts none. `packing` names the arrangement.
Memory pack_weights(const Step& step, WeightStore& store, std::string_view packing, DType dtype, int64_t count,
                    const std::function<void(WeightPacker&)>& pack);
// The same for tensor cores: int8 or of the precision's type, and rounded to tf32 if that is float32.
Memory pack_factors(const Step& step, WeightStore& store, std::string_view packing, int64_t count,
                    const std::function<void(WeightPacker&)>& pack);
// An array of Biases, with zeros up to a multiple of any tile.
Memory pack_bias(const Step& step, WeightStore& store);

// How a kernel finishes the results of a Conv or a Pool; see kernels/epilogue.cuh.
class EpilogueForm {
 public:
  // If `plain`, it suits operands of any strides.
  explicit EpilogueForm(const Request& request, bool plain = false);

  // Whether a thread may take `width` adjacent channels: no vector may lie across two outputs.
  bool allows(int width) const;
  // Adjacent channels that make 16 bytes in each output, or 8 at most.
  int natural_width() const;
  bool writes_runs_of_bytes() const;  // Then 16 channels will do too.
  bool writes_along_rows() const { return writes_rows() && step_->outputs[0].layout.strides.back() == 1; }
  int prefetched_bytes() const;  // For each result.
  std::string suffix() const { return kVectorOperands.suffix(vectors_) + kSteadyOperands.suffix(steady_); }

  // The kernel computes channels in multiples of `tile`.
  void describe(Source& source, int width, int tile) const;
  EpilogueParams params() const;
  void bind(EpilogueParams& params, const Launch& launch) const;

 private:
  bool writes_rows() const;
  std::span<const Operand> operands() const;
  void set_parts(EpilogueParams& params) const;
  void set_rows(EpilogueParams& params) const;

  const Step* step_;
  Shape shape_;  // Of the whole result, before it is cut into parts or rows.
  uint32_t vectors_ = 0;
  uint32_t steady_ = 0;
};

}  // namespace planish::cuda
