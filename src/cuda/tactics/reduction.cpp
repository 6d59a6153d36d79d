#include <algorithm>

#include "cuda/tactics/family.h"
#include "ir/ops/reduce.h"
#include "ir/ops/softmax.h"

namespace planish::cuda {
namespace {

struct Team {
  int size;
  bool adjacent;
  int held = 0;  // Terms that each member keeps in registers.

  int threads() const { return std::max(kLoopThreads, adjacent ? size : 32 * size); }
};

constexpr Team kTeams[] = {{1, false, 16}, {8, false, 8},  {32, false, 8}, {4, true, 4}, {8, true, 16},
                           {32, true, 4},  {32, true, 16}, {128, true, 8}, {1, false},   {8, false},
                           {32, false},    {8, true},      {32, true},     {128, true},  {1024, true}};

// The output and the input, walked over the results and over the terms of one.
struct Loops {
  Loop results;
  Loop terms;
};

std::optional<Loops> split_loops(const Step& step, std::span<const int> axes) {
  const Layout& input = step.inputs[0].layout;
  Loops loops{{step.outputs[0].layout, input}, {input, step.outputs[0].layout.broadcast_to(input.shape)}};
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool reduced = std::find(axes.begin(), axes.end(), axis) != axes.end();
    for (Layout& layout : reduced ? loops.results : loops.terms) layout.shape[axis] = 1;
  }
  // Both in the input's order.
  std::swap(loops.results[0], loops.results[1]);
  for (Loop* loop : {&loops.results, &loops.terms}) {
    *loop = simplified(*loop);
    std::swap((*loop)[0], (*loop)[1]);
    if ((*loop)[0].rank() > kLoopAxes) return std::nullopt;
  }
  return loops;
}

Candidate with_team(std::string name, Source source, const Loops& loops, Team team, DType sum) {
  source.type("Sum", sum).constant("kThreads", team.threads());
  source.constant("kTeam", team.size).constant("kAdjacent", team.adjacent).constant("kHeld", team.held);
  return single_launch<ReductionParams>(std::move(name), source, 0, [=](auto& kernel, WeightStore&) {
    kernel.params = {extents_of(loops.terms[0].shape),
                     {strides_of(loops.terms[0]), strides_of(loops.terms[1])},
                     loop_params(loops.results)};
    kernel.shape =
        covering(loops.results[0].count(), team.threads() / team.size, team.threads(), team.threads() * sizeof(double));
    kernel.bind = [](ReductionParams& params, const Launch& launch, const CudaQueue&) {
      bind_loop(params.loop, launch);
    };
  });
}

void add_teams(const Request& request, std::string_view family, Source source, std::span<const int> axes,
               Candidates& found) {
  const Step& step = request.step;
  const std::optional<Loops> loops = split_loops(step, axes);
  if (!loops) return;
  source.type("Input", step.inputs[0].dtype).type("Output", step.outputs[0].dtype);
  const DType sum = sum_type(step.inputs[0].dtype);
  const int64_t results = loops->results[0].count();
  const int64_t terms = loops->terms[0].count();
  const bool adjacent =
      results == 1 || std::abs(loops->terms[1].strides.back()) < std::abs(loops->results[1].strides.back());

  const size_t first = found.size();
  std::vector<double> costs;
  for (const Team team : kTeams) {
    std::string name = fmt::format("{}_{}{}_h{}", family, team.adjacent ? "along" : "across", team.size, team.held);
    const int64_t share = ceil_div(terms, team.size);
    if (team.held > 0 && (share > team.held || loops->terms[0].rank() > 1)) continue;
    constexpr int64_t kLongestSum = 1 << 13;  // Beyond it, a thread's own sum rounds too much.
    const bool useful = (team.adjacent == adjacent || (team.size == 1 && terms <= 16)) && team.size <= 2 * terms &&
                        4 * share >= team.held && (share <= kLongestSum || team.size == 1024);
    if (!useful && !is_wanted(request, name)) continue;
    // A round trip for each four terms and one to share, for each wave of threads.
    const double waves = std::max(1.0, static_cast<double>(results * team.size) / (request.gpu.sms * 1024.0));
    costs.push_back(waves * static_cast<double>(team.held > 0 ? 1 : ceil_div(share, 4) + 1) + team.size / 256.0);
    found.push_back(with_team(std::move(name), source, *loops, team, sum));
  }
  rank_by_cost(found, first, costs);
  found.push_back(with_team(std::string(family), source, *loops, {32, true}, is_float(sum) ? DType::kFloat64 : sum));
}

// The result for no elements.
Term neutral(ExprBuilder& builder, Reduce::Kind kind, DType dtype) {
  if (kind != Reduce::Kind::kMax && kind != Reduce::Kind::kMin)
    return builder.integer(kind == Reduce::Kind::kProduct ? 1 : 0, sum_type(dtype));
  return visit_dtype(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      const T value = kind == Reduce::Kind::kMax ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
      return builder.integer(static_cast<int64_t>(value), sum_type(dtype));
    } else {
      return builder.real(kind == Reduce::Kind::kMax ? -INFINITY : INFINITY, sum_type(dtype));
    }
  });
}

}  // namespace

void add_reduce(const Request& request, Candidates& found) {
  const auto* reduce = request.step.op.as<Reduce>();
  if (!reduce) return;
  constexpr std::string_view kKinds[] = {"kSum", "kMean", "kMax", "kMin", "kProduct"};
  ExprBuilder builder;
  Source source("reduction.cuh", "Reduce");
  source.constant("kKind", fmt::format("Reduction::{}", kKinds[static_cast<int>(reduce->kind)]));
  source.expression(builder.finish(neutral(builder, reduce->kind, request.step.inputs[0].dtype)), 0, false);
  add_teams(request, "reduce", source, reduce->axes, found);
}

void add_softmax(const Request& request, Candidates& found) {
  const auto* softmax = request.step.op.as<Softmax>();
  if (!softmax) return;
  add_teams(request, "softmax", Source("reduction.cuh", "Softmax").constant("kLog", softmax->log), {&softmax->axis, 1},
            found);
}

}  // namespace planish::cuda
