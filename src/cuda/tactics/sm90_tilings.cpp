#include "cuda/tactics/sm90_tilings.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstdio>

#include "base/math.h"

namespace planish::cuda {
namespace {

constexpr std::string_view kModeNames[] = {"matrix", "im2col", "halo"};
constexpr int kTileWidths[] = {16, 32, 48, 64, 96, 128, 192, 256};
constexpr size_t kMostTilings = 14;  // Each costs a compilation.
constexpr int kMostStages = 16;

struct Crew {
  int blocks, groups, teams, ctas_per_sm;
  int splits = 1;
};
constexpr Crew kOneWaveCrews[] = {{1, 1, 1, 1},    {1, 1, 1, 2},    {1, 2, 1, 1},    {1, 4, 1, 1},    {1, 1, 1, 2, 2},
                                  {1, 1, 1, 2, 4}, {1, 1, 1, 2, 8}, {1, 1, 1, 1, 2}, {1, 1, 1, 1, 4}, {1, 1, 1, 1, 8}};
constexpr Crew kPersistentCrews[] = {{1, 1, 2, 1}, {2, 1, 2, 1}, {1, 2, 1, 1}, {2, 2, 1, 1}, {1, 1, 3, 1},
                                     {1, 1, 4, 1}, {2, 1, 4, 1}, {1, 1, 2, 2}, {2, 1, 2, 2}, {1, 2, 1, 2}};

// The driver keeps 1 KiB of an SM's 228 for each CTA.
int shared_budget(const Sm90Tiling& tiling) { return 228 * 1024 / tiling.ctas_per_sm - 1024; }

// Leaves the stages and `persistent` to the caller.
Sm90Tiling make_tiling(const Sm90Layer& layer, InputMode mode, int tile_n, int tile_k, Crew crew) {
  const Geometry& g = layer.geometry;
  return {.chunks = divide_up(g.channels, tile_k * crew.splits),
          .taps_x = g.x.taps,
          .taps_y = g.y.taps,
          .stride_x = g.x.stride,
          .stride_y = g.y.stride,
          .dilation_x = g.x.dilation,
          .dilation_y = g.y.dilation,
          .element_bytes = layer.element_bytes,
          .operand_bytes = layer.operand_bytes,
          .rows = layer.writes_rows,
          .mode = mode,
          .tile_n = tile_n,
          .tile_k = tile_k,
          .blocks = crew.blocks,
          .groups = crew.groups,
          .teams = crew.teams,
          .splits = crew.splits,
          .ctas_per_sm = crew.ctas_per_sm};
}

// The limits of TMA, and of the code that is unrolled.
bool can_load(const Sm90Layer& layer, const Sm90Tiling& t) {
  const Geometry& g = layer.geometry;
  if (t.mode == InputMode::kMatrix) return layer.is_matrix() && t.tile_blocks() <= 4;
  const auto suits = [&](const WindowAxis& axis) {
    const int64_t reach = int64_t{axis.taps - 1} * axis.dilation;
    if (t.halo()) return axis.stride <= 4 && reach <= 16;
    return axis.stride <= 8 && reach <= 255 && axis.pad <= 128 && std::abs(upper_corner(axis)) <= 127;
  };
  const bool flat = g.z.in == 1 && g.z.out == 1 && g.z.taps == 1 && g.z.pad == 0;
  return flat && suits(g.x) && suits(g.y) && (!t.halo() || t.taps() <= 49);
}

bool is_correct(const Sm90Layer& layer, const Sm90Tiling& t) {
  constexpr int kMostGridRows = 65535;
  // A stage is released one step late, so a ring that wraps inside a tile needs two.
  const bool rings = t.input_stages >= std::min(2, t.loads_per_tile()) && (t.resident() || t.weight_stages >= 2);
  const bool cluster = t.splits == 1 || (t.splits % 2 == 0 && t.splits <= 8 && t.tile_n / 8 % t.splits == 0 &&
                                         !t.persistent && t.blocks == 1);
  return rings && cluster && can_load(layer, t) && t.fits_registers() && t.shared_bytes() <= shared_budget(t) &&
         (t.persistent || (t.teams == 1 && layer.tiles(t) <= kMostGridRows));
}

// Gives the rings as many stages as fit and can be used. False if too few fit.
bool fit_stages(Sm90Tiling& t, bool resident, int tiles_per_cta) {
  const int64_t loads = int64_t{t.loads_per_tile()} * tiles_per_cta;
  const int most_inputs = static_cast<int>(std::min<int64_t>(loads, t.halo() && !resident ? 3 : kMostStages));
  const int most_weights = resident ? 0 : std::min(t.steps() - 1, kMostStages);
  t.input_stages = std::min(most_inputs, 2);
  t.weight_stages = resident ? 0 : 3;
  if (t.shared_bytes() > shared_budget(t) || t.weight_stages > most_weights) return false;
  const auto grow = [&](int& stages, int most) {
    if (stages >= most) return false;
    ++stages;
    if (t.shared_bytes() <= shared_budget(t)) return true;
    --stages;
    return false;
  };
  // Grow whichever ring looks fewer steps ahead.
  for (bool inputs = true, weights = true; inputs || weights;) {
    if (inputs && (!weights || t.input_stages * (t.halo() ? t.taps() : 1) <= t.weight_stages)) {
      inputs = grow(t.input_stages, most_inputs);
    } else {
      weights = grow(t.weight_stages, most_weights);
    }
  }
  return true;
}

// Whether resident weights leave a deep matrix too short a ring to cover the latency of L2.
bool starves(const Sm90Tiling& t) {
  return t.mode == InputMode::kMatrix && t.input_stages < 4 && t.loads_per_tile() > 8;
}

// What the busiest SM spends, with rates measured on an H100.
double estimated_cycles(const Sm90Layer& layer, const Sm90Tiling& t) {
  constexpr double kBytesPerCycle = 64;  // From L2 to one SM.
  const int ctas_per_sm = divide_up(layer.ctas(t) * layer.filter_tiles(t) * t.splits, layer.sms);
  const double tiles = ctas_per_sm * divide_up(layer.tiles(t), layer.ctas(t));
  const double weights = static_cast<double>(t.steps()) * t.weight_step_bytes() / kBytesPerCycle;
  // In a small layer, all CTAs fetch the same few pixels again for each tap.
  const double crowding = t.mode == InputMode::kIm2col && !t.persistent ? 1.6 : 1;
  const double loads =
      crowding * t.loads_per_tile() * t.input_stage_bytes() / kBytesPerCycle + (t.resident() ? 0 : weights);
  // A narrow wgmma waits for shared memory rather than for the tensor cores, and the loads write there too.
  const double products = t.tile_blocks() * t.steps() * (t.row_bytes() / 32.0);
  const double math = std::max(products * t.tile_n / 2, products * (18 + t.tile_n / 4.0) + loads / 4);
  const double exchange = t.splits > 1 ? 600 + 12 * t.tile_n : 0;
  const double epilogue = t.tile_blocks() * ((t.rows ? 16.0 : 4.0) * t.tile_n / t.splits + 100) + exchange;
  const double sum = math + loads + epilogue;
  const double steady =
      t.teams * ctas_per_sm > 1 ? std::max({math, loads, epilogue}) : std::max(math + epilogue, loads);
  // Resident weights arrive while the layer before runs, unless they fill the SM.
  const double start = t.resident() ? weights * t.shared_bytes() / (2 * 228.0 * 1024) : 0;
  return (tiles - 1) * (0.85 * steady + 0.15 * sum) + 0.5 * (sum + std::max(math, loads) + epilogue) + start;
}

// The tiling with its stages, if the crew suits the layer.
std::optional<Sm90Tiling> complete(const Sm90Layer& layer, Sm90Tiling t, bool one_wave) {
  // A small layer is bound by latency rather than throughput.
  const bool small = ceil_div(layer.geometry.pixels(), kBlockPixels) * layer.filters <= int64_t{layer.sms} * 256;
  // Unrolling the loop over the depth gains about 9% there; elsewhere it only costs compile time, and a long
  // loop costs seconds of it.
  t.persistent = !(one_wave && small && t.steps() <= (t.halo() ? 40 : 20));
  if (!can_load(layer, t)) return std::nullopt;
  const int tiles_per_cta = divide_up(layer.tiles(t), layer.ctas(t));
  const int64_t work = int64_t{layer.tiles(t)} * layer.filter_tiles(t) * t.splits;
  // Splitting needs a depth that repays the exchange, a part of it for everyone, and an SM for each CTA.
  if (t.splits > 1 && (t.steps() * t.splits * t.row_bytes() < 1024 ||
                       (t.splits - 1) * t.chunks * t.tile_k >= layer.geometry.channels || work > layer.sms * 9 / 8))
    return std::nullopt;
  if (one_wave ? work > int64_t{layer.sms} * t.ctas_per_sm : tiles_per_cta < std::max(2, t.teams)) return std::nullopt;
  // At most a quarter of the filters computed may be padding.
  if (layer.filter_tiles(t) * t.tile_n >
      std::max(align_up(layer.filters, layer.filters > 16 ? 32 : 16), layer.filters * 4 / 3))
    return std::nullopt;
  // A CTA that leaves half of its SM to the next layer needs no more room.
  Sm90Tiling half = t;
  half.ctas_per_sm = 2;
  if (one_wave && t.ctas_per_sm == 1 && t.groups == 1 && half.fits_registers() && fit_stages(half, true, 1) &&
      half.input_stages == t.loads_per_tile())
    return std::nullopt;
  // A width between two powers of two must save something.
  if (layer.filter_tiles(t) * t.tile_n > align_up(layer.filters, static_cast<int>(std::bit_ceil<unsigned>(t.tile_n))))
    return std::nullopt;
  if (t.tile_n == 16 && layer.filters > 16 && work > layer.sms) return std::nullopt;
  const bool resident = fit_stages(t, true, tiles_per_cta);
  if (Sm90Tiling streamed = t; (!resident || starves(t)) && fit_stages(streamed, false, tiles_per_cta)) {
    t = streamed;
  } else if (!resident) {
    return std::nullopt;
  }
  return is_correct(layer, t) ? std::optional(t) : std::nullopt;
}

// The widest chunk of channels that is not mostly padding; and for a strided halo, which is large, a narrower one.
std::vector<int> chunk_widths(const Sm90Layer& layer, InputMode mode) {
  const int channels = layer.geometry.channels;
  const int least = 32 / layer.element_bytes;
  int widest = 4 * least;
  while (widest > least && align_up(channels, widest) * 5 > align_up(channels, least) * (layer.is_matrix() ? 7 : 6))
    widest /= 2;
  if (mode == InputMode::kHalo && layer.geometry.x.stride > 1 && widest == 4 * least) return {widest, widest / 2};
  return {widest};
}

}  // namespace

bool Sm90Layer::is_matrix() const {
  const auto same = [](const WindowAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.pad == 0 && axis.out == axis.in;
  };
  return same(geometry.x) && same(geometry.y) && same(geometry.z);
}

int Sm90Layer::columns(const Sm90Tiling& tiling) const {
  return divide_up(geometry.x.out, tiling.halo() ? kPatchSide : 1);
}

int Sm90Layer::rows(const Sm90Tiling& tiling) const {
  return divide_up(geometry.y.out, tiling.halo() ? kPatchSide : 1);
}

int Sm90Layer::tiles(const Sm90Tiling& tiling) const {
  const int64_t blocks = tiling.halo() ? int64_t{geometry.batch} * rows(tiling) * columns(tiling)
                                       : ceil_div(geometry.pixels(), kBlockPixels);
  return static_cast<int>(ceil_div(blocks, tiling.tile_blocks()));
}

int Sm90Layer::ctas(const Sm90Tiling& tiling) const {
  if (!tiling.persistent) return tiles(tiling);
  return std::clamp(sms * tiling.ctas_per_sm / filter_tiles(tiling), 1, tiles(tiling));
}

std::string name_of(const Sm90Tiling& t) {
  return fmt::format("sm90_{}_n{}_k{}_b{}_g{}_t{}_z{}_i{}_w{}_c{}_{}", kModeNames[static_cast<int>(t.mode)], t.tile_n,
                     t.tile_k, t.blocks, t.groups, t.teams, t.splits, t.input_stages, t.weight_stages, t.ctas_per_sm,
                     t.persistent ? 'p' : 'u');
}

std::optional<Sm90Tiling> tiling_named(std::string_view name, const Sm90Layer& layer) {
  char mode[8] = {};
  int tile_n = 0;
  int tile_k = 0;
  Crew crew = {};
  int input_stages = 0;
  int weight_stages = 0;
  char loop = 0;
  // No field is long enough to overflow.
  if (std::sscanf(std::string(name).c_str(), "sm90_%7[^_]_n%3d_k%3d_b%1d_g%1d_t%1d_z%1d_i%2d_w%2d_c%1d_%c", mode,
                  &tile_n, &tile_k, &crew.blocks, &crew.groups, &crew.teams, &crew.splits, &input_stages,
                  &weight_stages, &crew.ctas_per_sm, &loop) != 11)
    return std::nullopt;
  const auto* mode_name = std::find(std::begin(kModeNames), std::end(kModeNames), mode);
  const int row_bytes = tile_k * layer.element_bytes;
  if (mode_name == std::end(kModeNames) || std::count(std::begin(kTileWidths), std::end(kTileWidths), tile_n) == 0 ||
      (row_bytes != 32 && row_bytes != 64 && row_bytes != 128) ||
      std::min({crew.blocks, crew.groups, crew.teams, crew.splits, crew.ctas_per_sm}) < 1)
    return std::nullopt;
  Sm90Tiling tiling = make_tiling(layer, static_cast<InputMode>(mode_name - kModeNames), tile_n, tile_k, crew);
  tiling.input_stages = input_stages;
  tiling.weight_stages = weight_stages;
  tiling.persistent = loop == 'p';
  return is_correct(layer, tiling) ? std::optional(tiling) : std::nullopt;
}

std::vector<Sm90Tiling> promising_tilings(const Sm90Layer& layer) {
  std::vector<std::pair<double, Sm90Tiling>> ranked;
  for (const InputMode mode : {InputMode::kMatrix, InputMode::kIm2col, InputMode::kHalo}) {
    if (layer.is_matrix() != (mode == InputMode::kMatrix)) continue;
    for (const int tile_k : chunk_widths(layer, mode)) {
      for (const int tile_n : kTileWidths) {
        const auto consider = [&](Crew crew, bool one_wave) {
          if (const auto tiling = complete(layer, make_tiling(layer, mode, tile_n, tile_k, crew), one_wave))
            ranked.emplace_back(estimated_cycles(layer, *tiling), *tiling);
        };
        for (const Crew crew : kOneWaveCrews) consider(crew, true);
        for (const Crew crew : kPersistentCrews) consider(crew, false);
      }
    }
  }
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.first < b.first; });

  // The cost of a cluster is the least certain, so those may not crowd out the rest.
  const auto clustered = [](const auto& entry) { return entry.second.splits > 1; };
  const auto alone = std::find_if_not(ranked.begin(), ranked.end(), clustered);
  std::vector<Sm90Tiling> tilings;
  size_t clusters = 0;
  for (const auto& [cycles, tiling] : ranked) {
    constexpr double kFixedCycles = 1000;  // Of any launch.
    if (tilings.size() == kMostTilings || alone == ranked.end() || cycles > 1.7 * alone->first + kFixedCycles) break;
    if (tiling.splits > 1 && (cycles > 1.1 * alone->first || ++clusters > kMostTilings / 3)) continue;
    if (std::count(tilings.begin(), tilings.end(), tiling) == 0) tilings.push_back(tiling);
  }
  return tilings;
}

}  // namespace planish::cuda
