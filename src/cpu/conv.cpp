// Lists the ways to run a convolution, and ranks them.
#include "ir/ops/conv.h"

#include <algorithm>
#include <utility>

#include "base/math.h"
#include "cpu/direct_conv.h"
#include "cpu/filters.h"
#include "cpu/kernels/pairs.h"
#include "cpu/tactics.h"
#include "cpu/winograd_conv.h"

namespace planish::cpu {
namespace {

constexpr uint32_t kWeightsPacked = 1 << 1;

// The tuner times a step alone with warm caches, which flatters Winograd: it is offered only if it may well win.
constexpr double kWinogradMargin = 1.1;
// Transformed, they take four times the memory of bfloat16.
constexpr int64_t kMostIntegerWeights = 256 * 512 * 9;
// Roughly, of the time that floats take.
constexpr double kPairsShare = 0.55;
constexpr double kTilesShare = 0.2;

// The estimates are in cycles of a core that does two multiply-adds or two loads in each.
struct Candidate {
  double cycles;
  bool is_direct;
  Tactic tactic;
};

// For one row of A at one depth, through all the panels.
double row_cycles(const GemmKernels& gemm, std::span<const Panel> panels) {
  double cycles = 0;
  for (const Panel& panel : panels) {
    const int64_t vectors = panel.width / gemm.lanes;
    const int64_t rows = gemm.tile_rows[vectors];
    // The last term is for reading A, which a wide tile does fewer times.
    cycles += static_cast<double>(std::max(rows * vectors, rows + vectors + 1)) / static_cast<double>(2 * rows) + 0.02;
  }
  return cycles;
}

double winograd_cycles(const Step& step, const Geometry& g, const GemmKernels& gemm, std::span<const Panel> panels,
                       bool integers) {
  const int64_t side = g.x.source(kTileOutputs - 1, 2) - g.x.source(0, 0) + 1;
  const int64_t tiles = g.images * ceil_div(g.y.output, kTileOutputs) * ceil_div(g.x.output, kTileOutputs);
  const int64_t filter_vectors = (panels.back().before + panels.back().width) / gemm.lanes;
  // Measured on Zen 3, for each vector: 7 cycles to transform a point of input or output, and 3 for one of the filters,
  // or more as a wider panel of them spills from L2.
  const int64_t input_vectors = ceil_div(g.channels, gemm.lanes);
  const int64_t rounding = integers ? 3 * input_vectors + 6 : 0;
  const int64_t transforms = tiles * side * side * (7 * (input_vectors + filter_vectors) + rounding);
  const double spill = 0.8 + 0.1 * static_cast<double>(panels[0].width) / static_cast<double>(gemm.lanes);
  const int64_t filters = 3 * kFilterPoints * kFilterPoints * g.channels * filter_vectors;
  const int64_t passes = integers || keeps_transformed_filters(step) ? 1 : ceil_div(tiles, kWinogradTiles);
  return static_cast<double>(tiles * side * side * g.channels) * row_cycles(gemm, panels) *
             (integers ? kPairsShare : 1) +
         static_cast<double>(transforms) + spill * static_cast<double>(passes * filters);
}

}  // namespace

std::vector<Tactic> conv_tactics(const Machine& machine, const Step& step, const TacticQuery& query) {
  const std::optional<Geometry> geometry = geometry_of(step, step.op.as<Conv>()->window);
  if (!geometry || !has_plain_filters(step)) return {};
  const GemmKernels& gemm = gemm_kernels(machine.isa);
  const int64_t products = geometry->pixels() * geometry->taps() * step.inputs[1].shape()[1];
  const bool pairs = machine.multiplies_pairs(step) && step.inputs[1].constant &&
                     (step.op.as<Conv>()->groups == 1 ? geometry->channels > 1 : step.inputs[1].shape()[1] % 2 == 0);

  std::vector<Candidate> found;
  if (suits_dots(machine, step))
    found.push_back({0, false, {.name = "dots", .prepare = [&machine, &step, geometry](WeightStore&) {
                                  return make_dot_conv(machine, step, *geometry);
                                }}});
  for (const int vectors : tile_widths(step, gemm.lanes, gemm.max_vectors)) {
    const std::vector<Panel> panels = panels_of(step, gemm.lanes, vectors);
    const auto tactic = [&](std::string_view method, Arithmetic arithmetic, bool winograd = false) {
      const int64_t rows = arithmetic == Arithmetic::kTiles ? 2 * kTileSide : gemm.tile_rows[vectors];
      return Tactic{.name = fmt::format("{} {}x{}", method, rows, vectors * gemm.lanes),
                    .packed_inputs = step.inputs[1].constant ? kWeightsPacked : 0,
                    .prepare = [&machine, &step, geometry, vectors, arithmetic, winograd](WeightStore& weights) {
                      return winograd ? make_winograd_conv(machine, step, *geometry, vectors,
                                                           arithmetic == Arithmetic::kPairs, weights)
                                      : make_direct_conv(machine, step, *geometry, vectors, arithmetic, weights);
                    }};
    };
    const double direct = static_cast<double>(products) * row_cycles(gemm, panels);
    found.push_back({direct, true, tactic("direct", Arithmetic::kFloats)});
    if (pairs) found.push_back({direct * kPairsShare, false, tactic("bf16", Arithmetic::kPairs)});
    if (pairs && machine.isa == Isa::kAmx && vectors == 2 && step.op.as<Conv>()->groups == 1 &&
        geometry->channel_step == 1)
      found.push_back({direct * kTilesShare, false, tactic("amx", Arithmetic::kTiles)});
    if (!suits_winograd(step, *geometry)) continue;
    const auto offer_winograd = [&](std::string_view method, Arithmetic arithmetic) {
      const double cycles = winograd_cycles(step, *geometry, gemm, panels, arithmetic == Arithmetic::kPairs);
      Candidate one = {cycles, false, tactic(method, arithmetic, true)};
      if (cycles < kWinogradMargin * direct || one.tactic.name == query.wanted) found.push_back(std::move(one));
    };
    offer_winograd("winograd", Arithmetic::kFloats);
    if (pairs && step.inputs[1].layout.count() <= kMostIntegerWeights)
      offer_winograd("winograd int16", Arithmetic::kPairs);
  }

  // The last is the one that the others are checked against, so it is direct.
  std::stable_sort(found.begin(), found.end(),
                   [](const Candidate& a, const Candidate& b) { return a.cycles < b.cycles; });
  const auto plainest = std::find_if(found.rbegin(), found.rend(), [](const Candidate& one) { return one.is_direct; });
  std::rotate(plainest.base() - 1, plainest.base(), found.end());
  std::vector<Tactic> tactics;
  tactics.reserve(found.size());
  for (Candidate& one : found) tactics.push_back(std::move(one.tactic));
  return tactics;
}

}  // namespace planish::cpu
