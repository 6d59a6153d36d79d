// planish bench: the time of one run with its inputs already on the device, in all and by layer.
#include "flags/inputs.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/json.h"
#include "planish/text.h"
#include "planish/timing.h"

namespace planish::cli {
namespace {

constexpr int kLeastWarmupRuns = 2;  // A new shape is launched directly, and recorded when it comes again.
constexpr int kLeastRuns = 5;

// What the user gave for one input: its values, its shape or neither.
struct Given {
  std::optional<Tensor> values;
  std::optional<Shape> shape;
};

std::vector<Given> given_inputs(const onnx::Model& model, const Shapes& shapes, std::span<const std::string> files) {
  std::vector<Given> given;
  for (const std::vector<Tensor>& tensors : load_inputs(model, files)) {
    if (tensors.size() > 1) fail("input \"{}\" is given more than once", model.graph.inputs[given.size()].name);
    given.push_back(tensors.empty() ? Given() : Given{tensors.front(), tensors.front().shape()});
  }
  for (const auto& [name, shape] : shapes) {
    const size_t position = input_named(model, name);
    const onnx::ValueInfo& input = model.graph.inputs[position];
    require_declared_type(input, {input.dtype.value(), shape}, "--shape");
    if (!given[position].shape) given[position].shape = shape;
  }
  return given;
}

std::string profile_text(std::span<const Context::LayerTime> layers) {
  double total = 0;
  for (const Context::LayerTime& timed : layers) total += timed.seconds;
  const auto ratio = [](double amount, double whole) {
    return amount > 0 && whole > 0 ? fmt::format("{:.1f}", amount / whole) : "-";
  };
  std::vector<std::vector<std::string>> rows = {{"#", "us", "%", "GFLOP/s", "GB/s", "op", "output", "tactic", "nodes"}};
  for (const auto& [layer, seconds] : layers)
    rows.push_back({std::to_string(rows.size() - 1), fmt::format("{:.1f}", seconds * 1e6), ratio(100 * seconds, total),
                    ratio(static_cast<double>(layer.flops) / 1e9, seconds),
                    ratio(static_cast<double>(layer.bytes) / 1e9, seconds), layer.op, layer.shape,
                    layer.tactic + (layer.fallback ? " (fallback)" : ""), nodes_text(layer)});
  rows.push_back({"all", fmt::format("{:.1f}", total * 1e6)});
  return table_text(">>>>><<<<", rows);
}

std::string summary_text(const BuildReport& report, std::span<const TensorInfo> inputs, const Timings& timings) {
  return fmt::format("Latency: {} (median of {})\n", duration_text(timings.median()),
                     count_text(static_cast<int64_t>(timings.runs()), "run")) +
         table_text("<<",
                    {{"Spread", fmt::format("least {}, mean {}, p99 {}", duration_text(timings.quantile(0)),
                                            duration_text(timings.mean()), duration_text(timings.quantile(0.99)))},
                     {"Target", device_text(report)},
                     {"Inputs", shapes_text(inputs, report.input_shapes)},
                     {"Memory", memory_text(report)},
                     {"Ready in", duration_text(report.seconds)}});
}

struct BenchFlags {
  std::vector<std::string> inputs;  // NAME=FILE
  int runs = 0;                     // 0: as many as fit in `seconds`.
  double seconds = 2;
  double warmup = 0.2;  // In seconds.
  bool profile = false;
};

int bench(const CommonFlags& common, const BenchFlags& flags) {
  Blueprint blueprint = load_model_file(common.model, common.weights);
  CommonFlags build_flags = common;
  if (blueprint.is_engine)  // Then --shape only says what to run.
    for (Profile& profile : build_flags.profiles) profile.opt.clear();
  OpenModel model = open_model(build_flags, std::move(blueprint));
  const std::vector<Given> given = given_inputs(*model.blueprint.model, common.profiles[0].opt, flags.inputs);
  for (size_t i = 0; i < given.size(); ++i)
    if (const std::optional<Shape>& shape = given[i].shape) tune_at(model, i, *shape);

  const Engine engine(std::move(model.blueprint), model.runtime);
  std::vector<TensorType> types;
  for (size_t i = 0; i < given.size(); ++i)
    types.push_back({engine.interface().inputs[i].dtype, given[i].shape.value_or(engine.report().input_shapes[i])});
  const BuildReport report = engine.report_at(types);
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < given.size(); ++i)
    inputs.push_back(given[i].values ? *given[i].values : generate_input(types[i]));
  Context context(engine);
  context.set_inputs(inputs);
  const Timings warmup(context, kLeastWarmupRuns, flags.warmup);
  const Timings timings =
      flags.runs > 0 ? Timings(context, flags.runs, 0) : Timings(context, kLeastRuns, flags.seconds);
  const auto layers = flags.profile ? context.profile() : std::vector<Context::LayerTime>();

  if (!common.json) {
    print((flags.profile ? profile_text(layers) + "\n" : "") +
          summary_text(report, engine.interface().inputs, timings));
    return kDone;
  }
  Json result = {{"median_ms", milliseconds(timings.median())},
                 {"p99_ms", milliseconds(timings.quantile(0.99))},
                 {"min_ms", milliseconds(timings.quantile(0))},
                 {"mean_ms", milliseconds(timings.mean())},
                 {"runs", timings.runs()}};
  result.update(report_json(report, engine.interface().inputs));
  if (flags.profile) result["layers"] = Json::array();
  for (const auto& [layer, seconds] : layers) result["layers"].push_back(layer_json(layer, seconds));
  print_json(result);
  return kDone;
}

}  // namespace

Action bench_command(Grammar& grammar) {
  const auto flags = std::make_shared<BenchFlags>();
  constexpr double kDay = 86400;
  grammar.repeated("--input", "NAME=FILE.npy", "Values for an input (default: generated)", flags->inputs);
  grammar.number("--seconds", "How long to measure", flags->seconds, 0.0, kDay);
  grammar.number("--runs", "Measure this many runs instead", flags->runs, 1, 10'000'000).excludes = "--seconds";
  grammar.number("--warmup", "Seconds to run before measuring", flags->warmup, 0.0, kDay);
  grammar.toggle("--profile", "Give each fused layer's time and tactic too", flags->profile);
  return [flags](const CommonFlags& common) { return bench(common, *flags); };
}

}  // namespace planish::cli
