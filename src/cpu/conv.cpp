// Lists the ways to run a convolution, and ranks them.
#include "ir/ops/conv.h"

#include <algorithm>
#include <utility>

#include "cpu/direct_conv.h"
#include "cpu/filters.h"
#include "cpu/kernels/gemm.h"
#include "cpu/tactics.h"

namespace planish::cpu {
namespace {

constexpr uint32_t kWeightsPacked = 1 << 1;

// For one row of A at one depth, through all the panels, on a core that does two multiply-adds or two loads a cycle.
double row_cycles(const GemmKernels& gemm, std::span<const Panel> panels) {
  double cycles = 0;
  for (const Panel& panel : panels) {
    const auto vectors = static_cast<double>(panel.width) / static_cast<double>(gemm.lanes);
    const double rows = gemm.tile_rows[panel.width / gemm.lanes];
    const double loads = rows + vectors + 2;
    // A wide tile also reads A, which is in L2, fewer times.
    cycles += std::max(rows * vectors, loads) / 2 / rows + 0.01;
  }
  return cycles;
}

}  // namespace

std::vector<Tactic> conv_tactics(const Machine& machine, const Step& step, const TacticQuery& /*query*/) {
  const std::optional<Geometry> geometry = geometry_of(step, step.op.as<Conv>()->window);
  if (!geometry || !has_plain_filters(step)) return {};
  const GemmKernels& gemm = gemm_kernels(machine.isa);

  std::multimap<double, Tactic> ranked;
  size_t panel_count = 0;
  for (int vectors = 2; vectors <= gemm.max_vectors; ++vectors) {
    const std::vector<Panel> panels = panels_of(step, gemm.lanes, vectors);
    if (std::exchange(panel_count, panels.size()) == panels.size()) continue;  // No wider than the tile before.
    ranked.emplace(row_cycles(gemm, panels),
                   Tactic{.name = fmt::format("direct {}x{}", gemm.tile_rows[vectors], vectors * gemm.lanes),
                          .packed_inputs = kWeightsPacked,
                          .prepare = [&machine, &step, geometry, vectors](WeightStore& weights) {
                            return make_direct_conv(machine, step, *geometry, vectors, weights);
                          }});
  }
  std::vector<Tactic> tactics;
  for (auto& [cycles, tactic] : ranked) tactics.push_back(std::move(tactic));
  return tactics;
}

}  // namespace planish::cpu
