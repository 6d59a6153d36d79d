// The families of tactics, and what they share.
#pragma once

#include <algorithm>

#include "backend/weight_store.h"
#include "base/math.h"
#include "cuda/kernels/loop.h"
#include "cuda/queue.h"
#include "cuda/source.h"
#include "cuda/tactics.h"

namespace planish::cuda {

struct Request {
  const Step& step;
  const TacticQuery& query;
  const Gpu& gpu;
};

using Candidates = std::vector<Candidate>;

void add_stem(const Request& request, Candidates& found);
void add_conv_sm90(const Request& request, Candidates& found);
void add_depthwise(const Request& request, Candidates& found);
void add_conv_mma(const Request& request, Candidates& found);
void add_conv(const Request& request, Candidates& found);
void add_matmul_mma(const Request& request, Candidates& found);
void add_matmul(const Request& request, Candidates& found);
void add_pool(const Request& request, Candidates& found);
void add_pointwise(const Request& request, Candidates& found);
void add_reduce(const Request& request, Candidates& found);
void add_softmax(const Request& request, Candidates& found);
void add_norm(const Request& request, Candidates& found);
void add_attention(const Request& request, Candidates& found);
void add_gather(const Request& request, Candidates& found);
void add_resize(const Request& request, Candidates& found);
void add_pipeline(const Request& request, Candidates& found);
void add_selection(const Request& request, Candidates& found);
void add_scatter(const Request& request, Candidates& found);
void add_roi_align(const Request& request, Candidates& found);

// Whether the wanted tactic is this one, with any launch setting.
inline bool is_wanted(const Request& request, std::string_view name) {
  return request.query.wanted.substr(0, request.query.wanted.find('+')) == name;
}

// A kernel of one launch. Each run copies the parameters and has `bind` put the addresses in.
template <class Params>
struct SingleLaunch final : Kernel {
  const Step* step = nullptr;
  Program program;
  LaunchShape shape;
  Params params = {};
  std::function<void(Params& params, const Launch& launch, const CudaQueue& queue)> bind;
  std::vector<Memory> weights;

  // Keeps packed weights for as long as the kernel, and gives their address.
  u64 hold(Memory memory) { return address_of(weights.emplace_back(std::move(memory)).get()); }

  void run(Queue& queue, const Launch& launch) const override {
    auto& stream = static_cast<CudaQueue&>(queue);
    Params bound = params;
    bind(bound, launch, stream);
    stream.launch(program, shape, &bound, *step, launch);
  }
};

// `set_up` fills a SingleLaunch, once the tactic is chosen.
template <class Params, class SetUp>
Candidate single_launch(std::string name, const Source& source, uint32_t packed_inputs, SetUp set_up) {
  return {std::move(name), source.text(), packed_inputs,
          [set_up = std::move(set_up)](const Step& step, const Program& program, LaunchSetting setting,
                                       WeightStore& weights) {
            auto kernel = std::make_shared<SingleLaunch<Params>>();
            kernel->step = &step;
            kernel->program = program;
            set_up(*kernel, weights);
            kernel->shape.shared_bytes = std::max(kernel->shape.shared_bytes, setting.least_shared_bytes);
            kernel->shape.release_early = setting.release_early;
            return std::shared_ptr<const Kernel>(std::move(kernel));
          }};
}

// A grid with `per_cta` items for each CTA.
inline LaunchShape covering(int64_t items, int64_t per_cta, int threads, int64_t shared_bytes = 0) {
  return {{static_cast<unsigned>(ceil_div(items, per_cta))},
          static_cast<unsigned>(threads),
          static_cast<unsigned>(shared_bytes)};
}

// Whether the step may multiply factors stored in this type on tensor cores: float32 ones as tf32.
bool has_tensor_cores(const Request& request, DType dtype);
// Kernels compute these as float, double, or an integer of 64 bits.
DType sum_type(DType dtype);
// Whether an expression may be approximated to 16 bits: every output is that narrow or quantised, and nothing in it is
// a step.
bool may_approximate(const Expr& expr, const Step& step);

// A List of Slots, numbered from `first`. Bit i of `vectors` is for operands[i].
std::string slots(std::span<const Operand> operands, int first, uint32_t vectors = 0);

// What a kernel assumes of some of its operands is part of its name, as a tag and a mask.
struct OperandMask {
  std::string_view tag;

  // The mask to offer: the wanted tactic's, if the operands in `possible` allow it.
  uint32_t offered(uint32_t possible, const TacticQuery& query) const;
  std::string suffix(uint32_t mask) const;
};
inline constexpr OperandMask kVectorOperands = {"_o"};
inline constexpr OperandMask kSteadyOperands = {"_s"};  // Those that are the same in every row, or at every pixel.

// Moves the tactic with the lowest cost to the front of found[first...], and so on.
void rank_by_cost(Candidates& found, size_t first, std::span<const double> costs);

// Of a loop of at most kLoopAxes axes.
Extents extents_of(const Shape& shape);
Strided strides_of(const Layout& layout);
LoopParams loop_params(const Loop& loop);
// Operand 0 is the output, and the rest are the inputs.
void bind_loop(LoopParams& loop, const Launch& launch);

}  // namespace planish::cuda
