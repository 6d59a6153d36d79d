// Convolution of 8-bit integers. The sums are exact: they start from minus what the input's zero adds to them.
#include <algorithm>
#include <bit>

#include "base/math.h"
#include "cpu/box_conv.h"
#include "cpu/byte_winograd_conv.h"
#include "cpu/kernels/small_bytes.h"
#include "cpu/tactics.h"
#include "ir/ops/conv.h"

namespace planish::cpu {
namespace {

// Inputs become Factor, with this added: a dot product wants one signedness of them, whichever the model has.
template <class Byte, class Factor>
constexpr int kShift = sizeof(Factor) > 1 ? 0 : std::numeric_limits<Factor>::min() - std::numeric_limits<Byte>::min();

// The target's strides count words. What completes a pixel's last word meets weights of zero.
template <class Byte, class Factor>
void pack_inputs(const Block& from, const Block& to, int64_t rows, int64_t columns) {
  constexpr int64_t kPerWord = sizeof(float) / sizeof(Factor);
  using Bits = std::make_unsigned_t<Factor>;
  const auto factor = [](Byte x) { return static_cast<Bits>(x + kShift<Byte, Factor>); };
  if (from.column_stride == 1 && to.column_stride == 1) {
    if (from.row_stride == columns && to.row_stride * kPerWord == columns) columns *= std::exchange(rows, 1);
    for (int64_t row = 0; row < rows; ++row) {
      const Byte* __restrict source = reinterpret_cast<const Byte*>(from.data) + row * from.row_stride;
      Bits* __restrict target = reinterpret_cast<Bits*>(to.data) + row * to.row_stride * kPerWord;
      for (int64_t c = 0; c < columns; ++c) target[c] = factor(source[c]);
    }
    return;
  }
  const int64_t from_step = from.row_stride;
  const int64_t to_step = to.row_stride;
  const bool planes = from_step == 1 && to_step == 1;
  for (int64_t c = 0; c < columns; ++c) {
    const Byte* __restrict source = reinterpret_cast<const Byte*>(from.data) + c * from.column_stride;
    uint32_t* __restrict target = reinterpret_cast<uint32_t*>(to.data) + c / kPerWord * to.column_stride;
    const auto place = static_cast<uint32_t>(c % kPerWord * 8 * sizeof(Factor));
    const uint32_t kept = (1U << place) - 1;
    const auto put = [&](uint32_t& word, Byte x) { word = (word & kept) | uint32_t{factor(x)} << place; };
    for (int64_t row = 0; planes && row < rows; ++row) put(target[row], source[row]);  // The compiler vectorises this.
    for (int64_t row = 0; !planes && row < rows; ++row) put(target[row * to_step], source[row * from_step]);
  }
}

// [tap][word of input channels][width] for each panel, and then the integer that each column starts from.
template <class Weight>
Tensor pack_weights(const Tensor& taps, std::span<const Panel> panels, int64_t channels, int zero) {
  constexpr int64_t kPerWord = sizeof(float) / sizeof(Weight);
  const auto [filters, depth] = std::array{taps.shape()[0], taps.shape()[1]};
  const int64_t words = depth / channels * ceil_div(channels, kPerWord);
  Tensor packed = Tensor::zeros({DType::kInt32, {words + 1, filters}});
  for (const Panel& panel : panels) {
    const float* source = taps.as<float>().data() + panel.before * depth;
    int32_t* starts = packed.as<int32_t>().data() + words * filters + panel.before;
    for (int64_t k = 0; k < depth; ++k, source += panel.width) {
      const int64_t word = k / channels * ceil_div(channels, kPerWord) + k % channels / kPerWord;
      Weight* target =
          reinterpret_cast<Weight*>(packed.as<int32_t>().data() + panel.before * words + word * panel.width) +
          k % channels % kPerWord;
      for (int64_t i = 0; i < panel.width; ++i) {
        target[i * kPerWord] = static_cast<Weight>(source[i]);
        starts[i] -= zero * static_cast<int>(source[i]);
      }
    }
  }
  return packed;
}

// How one instruction set takes one type of input.
struct Scheme {
  int shift;
  Packing packing;
  decltype(&pack_weights<int8_t>) pack;
  decltype(&GemmKernels::multiply_bytes) multiply;

  bool small_bytes() const { return multiply == &GemmKernels::multiply_small_bytes; }
};

template <class Byte, class Factor>
Scheme scheme_of(int zero) {
  std::array<Factor, sizeof(float) / sizeof(Factor)> padding = {};
  padding.fill(static_cast<Factor>(zero + kShift<Byte, Factor>));
  return {kShift<Byte, Factor>,
          {std::ssize(padding), pack_inputs<Byte, Factor>, std::bit_cast<uint32_t>(padding)},
          pack_weights<std::make_signed_t<Factor>>,
          sizeof(Factor) == 1 ? &GemmKernels::multiply_bytes : &GemmKernels::multiply_wide_bytes};
}

template <class Byte>
Scheme scheme_for(Isa isa, int zero) {
  if (isa == Isa::kNeonDot) return scheme_of<Byte, int8_t>(zero);
  return isa >= Isa::kAvx512Vnni ? scheme_of<Byte, uint8_t>(zero) : scheme_of<Byte, int16_t>(zero);
}

// Unsigned inputs whose zero is low are mostly small: they follow a ReLU or the like. The tuner's random ones are not,
// so this is not left to it.
bool suits_small_bytes(const Step& step, const Geometry& geometry) {
  constexpr int kHighestZero = 48;
  return step.inputs[0].dtype == DType::kUint8 && step.op.as<Conv>()->zero <= kHighestZero &&
         geometry.channel_step == 1 && geometry.channels > kStemChannels;
}

class ByteConv final : public BoxConv {
 public:
  ByteConv(const Machine& machine, const Step& step, const Geometry& geometry, int vectors, const Scheme& scheme,
           WeightStore& weights)
      : BoxConv(machine, step, geometry, vectors, scheme.packing),
        small_bytes_(scheme.small_bytes() ? &small_byte_kernels(machine.isa) : nullptr),
        multiply_(gemm_.*scheme.multiply),
        filter_count_(step.inputs[1].shape()[0]) {
    const int zero = step.op.as<Conv>()->zero + scheme.shift;
    filters_ = derived_filters(
        weights, step, panels_, fmt::format("{} to a word, less {}", scheme.packing.channels, zero),
        [&](const Tensor& taps) { return scheme.pack(taps, panels_, step.inputs[1].shape()[1], zero); });
    sums_at_ = reserve(std::ssize(row_offsets_) * (kFinishColumns + vectors * gemm_.lanes) * int64_t{sizeof(float)});
    if (scheme.small_bytes()) list_readers(patch_.value());
  }

 private:
  void list_readers(const Patch& patch) {
    const int64_t pitch = patch.position_step();
    readers_ = {group_words_, pitch, {}, std::vector(patch.floats() / pitch, INT32_MAX)};
    for (size_t k = 0; k < depth_offsets_.size(); k += group_words_)
      readers_.taps.push_back(static_cast<int32_t>(depth_offsets_[k] / pitch));
    for (int32_t row = 0; row < std::ssize(row_offsets_); ++row) readers_.rows[row_offsets_[row] / pitch] = row;
    excess_count_at_ = reserve(sizeof(size_t));
    excess_at_ = reserve(patch.floats() * int64_t{sizeof(Excess)});
  }

  // It stays with the patch that it was taken from.
  std::span<const Excess> excess_of(const Product& product, bool fresh, std::byte* scratch) const {
    if (small_bytes_ == nullptr) return {};
    auto* list = reinterpret_cast<Excess*>(scratch + excess_at_);
    auto& count = *reinterpret_cast<size_t*>(scratch + excess_count_at_);
    if (fresh) count = small_bytes_->take_excess(const_cast<float*>(product.a), readers_, list);
    return {list, count};
  }

  void multiply_box(const Launch& launch, const Task& task, Product product, bool fresh,
                    std::byte* scratch) const override {
    const std::span<const Excess> excess = excess_of(product, fresh, scratch);
    const float* starts = floats(filters_.get()) + (panels_.back().before + panels_.back().width) * product.depth;
    for_each_run(task, kFinishColumns, [&](std::span<const Panel> panels, const Epilogue::Region& region) {
      const int64_t pitch = round_up(region.columns, gemm_.lanes);
      for (const Panel& panel : panels) {
        product.b = floats(filters_.get()) + panel.before * product.depth;
        product.bias = starts + panel.before;
        product.columns = panel.width;
        product.sink = {floats(scratch + sums_at_) + (panel.channel - region.column), pitch};
        multiply_(product);
        if (!excess.empty()) small_bytes_->add_excess(product, readers_, excess);
      }
      const float* bias = floats(launch.inputs[2]) + panels[0].filter;
      epilogues_[panels[0].output].finish_integers({floats(scratch + sums_at_), pitch, bias + filter_count_, bias},
                                                   launch, region, scratch);
    });
  }

  const SmallByteKernels* small_bytes_;  // Null unless the scheme uses them.
  void (*multiply_)(const Product& product);
  int64_t filter_count_;
  PatchReaders readers_;
  Memory filters_;
  int64_t sums_at_, excess_count_at_ = 0, excess_at_ = 0;
};

}  // namespace

std::vector<Tactic> byte_conv_tactics(const Machine& machine, const Step& step, const TacticQuery& query) {
  const Conv& conv = *step.op.as<Conv>();
  const std::optional<Geometry> geometry = geometry_of(step, conv.window);
  if (!geometry || conv.groups != 1 || !step.inputs[1].constant || !has_plain_filters(step) ||
      machine.isa == Isa::kBaseline)
    return {};
  const GemmKernels& gemm = gemm_kernels(machine.isa);
  const bool lacks_vnni = machine.isa == Isa::kAvx2 || machine.isa == Isa::kAvx512;
  Scheme scheme =
      (step.inputs[0].dtype == DType::kInt8 ? scheme_for<int8_t> : scheme_for<uint8_t>)(machine.isa, conv.zero);
  if (lacks_vnni && suits_small_bytes(step, *geometry)) {
    scheme = scheme_of<uint8_t, uint8_t>(conv.zero);
    scheme.multiply = &GemmKernels::multiply_small_bytes;
  }
  std::vector<Tactic> tactics;
  const auto name = [&](std::string_view method, int vectors) {
    return fmt::format("{} {}x{}", method, gemm.tile_rows[vectors], vectors * gemm.lanes);
  };
  // Without VNNI a product needs a register of its own, which AVX2's widest tile does not leave.
  const std::vector<int> widths = tile_widths(step, gemm.lanes, machine.isa == Isa::kAvx2 ? 2 : gemm.max_vectors);
  if (lacks_vnni && suits_byte_winograd(step, *geometry)) {
    for (const int vectors : widths) {
      if (!byte_winograd_may_pay(*geometry) && name("winograd int8", vectors) != query.wanted) continue;
      tactics.push_back({.name = name("winograd int8", vectors),
                         .packed_inputs = 1 << 1,
                         .prepare = [&machine, &step, geometry, vectors](WeightStore& weights) {
                           return make_byte_winograd_conv(machine, step, *geometry, vectors, weights);
                         }});
    }
  }
  for (const int vectors : widths)
    tactics.push_back({.name = name(scheme.small_bytes() ? "small int8" : "int8", vectors),
                       .packed_inputs = 1 << 1,
                       .prepare = [&machine, &step, geometry, vectors, scheme](WeightStore& weights) {
                         return std::make_shared<const ByteConv>(machine, step, *geometry, vectors, scheme, weights);
                       }});
  return tactics;
}

}  // namespace planish::cpu
