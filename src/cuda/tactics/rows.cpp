// Norm and Attention.
#include "backend/rows.h"

#include <bit>
#include <utility>

#include "cuda/kernels/rows.h"
#include "cuda/tactics/family.h"
#include "ir/ops/attention.h"
#include "ir/ops/norm.h"

namespace planish::cuda {
namespace {

template <class Params>
Candidate over_rows(std::string name, const Source& source, const Params& params, LaunchShape shape) {
  Candidate candidate = single_launch<Params>(std::move(name), source, 0, [=](auto& kernel, WeightStore&) {
    kernel.params = params;
    kernel.shape = shape;
    kernel.bind = [](Params& bound, const Launch& launch, const CudaQueue&) { bind_loop(bound.loop, launch); };
  });
  candidate.spread_from = std::max(1, static_cast<int>(shape.shared_bytes));
  return candidate;
}

struct Warps {
  int queries, keys, warp_keys;
};
constexpr Warps kTensorWarps[] = {{8, 1, 64}, {4, 1, 64}, {4, 1, 32}, {4, 2, 64}, {2, 2, 32},
                                  {2, 4, 32}, {1, 4, 32}, {1, 8, 16}, {1, 2, 16}};
constexpr Warps kPlainWarps[] = {{8, 1, 32}, {4, 1, 32}, {2, 4, 16}, {1, 8, 16}, {1, 4, 16}, {2, 1, 16}};

Candidate attention_tactic(const Step& step, const Loop& loop, const AttentionTiling& t, bool tensor_cores,
                           std::string name) {
  const Attention& op = *step.op.as<Attention>();
  const Matrix queries(step.inputs[0]);
  const Matrix values(step.inputs[2]);
  const int64_t tiles = ceil_div(queries.rows, t.queries());
  AttentionParams params{.queries = static_cast<int>(queries.rows),
                         .keys = static_cast<int>(values.rows),
                         .depth = static_cast<int>(queries.columns),
                         .width = static_cast<int>(values.columns),
                         .scale = static_cast<float>(op.scale),
                         .zeroes_nan = op.zeroes_nan,
                         .query_tiles = Divisor::of(tiles),
                         .row_strides = {Matrix(step.outputs[0]).row_stride},
                         .mask_column_stride = Matrix(step.inputs.back()).column_stride,
                         .loop = loop_params(loop)};
  for (size_t i = 0; i < step.inputs.size(); ++i) params.row_strides[i + 1] = Matrix(step.inputs[i]).row_stride;

  Source source("attention.cuh", "Attention");
  source.constant("kTiling", fmt::format("AttentionTiling{{{}, {}, {}, {}, {}, {}}}", t.depth, t.width, t.element_bytes,
                                         t.query_warps, t.key_warps, t.warp_keys));
  // Sixteen warps on an SM, if a thread's queries, scores, mask and sums leave room for that.
  const int registers = t.depth * t.element_bytes / 8 + t.warp_keys / (t.key_warps > 1 ? 1 : 2) + t.width / 2;
  source.constant("kCtasPerSm", registers <= 88 ? 512 / t.threads() : 1).constant("kTensorCores", tensor_cores);
  source.type("Input", step.inputs[0].dtype).type("Output", step.outputs[0].dtype);
  return over_rows(std::move(name), source, params,
                   covering(loop[0].count() * tiles, 1, t.threads(), t.shared_bytes(params.keys > t.keys() ? 2 : 1)));
}

}  // namespace

void add_norm(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const Norm* norm = step.op.as<Norm>();
  if (!norm) return;
  const Loop loop = outer_loop(step, 1);
  if (loop[0].rank() > kLoopAxes) return;
  const int64_t rows = loop[0].count();
  const int length = static_cast<int>(step.inputs[0].shape().back());
  const int vectors = divide_up(length, kRowVector);
  const bool few = rows * vectors <= int64_t{request.gpu.sms} * 512;

  // The length is that of the weights, so every shape has the same tactics. Latency wants wide teams, and bandwidth
  // several loads in flight from each thread.
  const size_t first = found.size();
  std::vector<double> costs;
  int last_team = 0;
  for (const int held : {1, 2, 4}) {
    const int needed = divide_up(vectors, held);
    const int team = needed > 32 ? align_up(needed, 32) : static_cast<int>(std::bit_ceil<unsigned>(needed));
    if (team > 512 || std::exchange(last_team, team) == team) continue;
    for (const bool weights_first : {true, false}) {
      if (weights_first && !(step.inputs[1].constant && step.inputs[2].constant)) continue;
      const int threads = team > 32 ? team : weights_first ? 32 : 128;
      Source source("norm.cuh", "Norm");
      source.constant("kLength", length).constant("kTeam", team).constant("kThreads", threads);
      source.constant("kCentred", norm->centred).constant("kWeightsFirst", weights_first);
      source.constant("kResidual", step.inputs.size() > Norm::kResidual).type("Residual", step.inputs.back().dtype);
      source.type("Input", step.inputs[0].dtype).type("Output", step.outputs[0].dtype);
      found.push_back(over_rows(fmt::format("norm_n{}_t{}{}", length, team, weights_first ? "_ahead" : ""), source,
                                NormParams{static_cast<float>(norm->epsilon), loop_params(loop)},
                                covering(rows, threads / team, threads, 64 * sizeof(float))));
      costs.push_back((weights_first == few ? 0 : 8) + (few ? held : -held));
    }
  }
  rank_by_cost(found, first, costs);
}

void add_attention(const Request& request, Candidates& found) {
  const Step& step = request.step;
  if (!step.op.as<Attention>()) return;
  const Loop loop = outer_loop(step, 2);
  if (loop[0].rank() > kLoopAxes) return;
  const Matrix queries(step.inputs[0]);
  const Matrix values(step.inputs[2]);
  const bool tensor_cores = has_tensor_cores(request, step.inputs[0].dtype);
  const auto bytes = static_cast<int>(size_of(step.inputs[0].dtype));
  const auto padded = [](int64_t size) { return static_cast<int>(round_up(size, 16)); };

  const size_t first = found.size();
  std::vector<double> costs;
  for (const Warps warps : tensor_cores ? std::span<const Warps>(kTensorWarps) : kPlainWarps) {
    const AttentionTiling t{padded(queries.columns), padded(values.columns), bytes, warps.queries, warps.keys,
                            warps.warp_keys};
    std::string name =
        fmt::format("attention_d{}_e{}_q{}_k{}_z{}", t.depth, t.width, t.queries(), t.keys(), t.key_warps);
    // In a warp's products with 16 keys: a CTA's latency, and what it takes of its SM's four schedulers.
    const int64_t ctas = loop[0].count() * ceil_div(queries.rows, t.queries());
    const auto tiles = static_cast<double>(ceil_div(values.rows, t.keys()));
    const double latency = tiles * (t.warp_keys / 16.0 + 1) + 2;
    const double work = (latency * t.threads() / 32 + tiles * t.keys() / 8) / 8;
    // Splitting the keys pays only while there are SMs to spare.
    const bool useful = t.key_warps == 1 || ctas <= int64_t{8} * request.gpu.sms || found.size() == first;
    if (t.shared_bytes(2) > request.gpu.shared_bytes || (!useful && !is_wanted(request, name))) continue;
    costs.push_back(latency + work * static_cast<double>(ceil_div(ctas, request.gpu.sms)));
    found.push_back(attention_tactic(step, loop, t, tensor_cores, std::move(name)));
  }
  rank_by_cost(found, first, costs);
  constexpr int kAnyHead = Attention::kLargestHead;
  found.push_back(attention_tactic(step, loop, {kAnyHead, kAnyHead, bytes, 1, 1, 16}, false, "attention"));
}

}  // namespace planish::cuda
