// planish build: tunes a model, saves the engine and reports on it.
#include <fmt/ranges.h>

#include <filesystem>

#include "base/log.h"
#include "engine/context.h"
#include "engine/fleet.h"
#include "engine/model_file.h"
#include "flags/calibration_flags.h"
#include "flags/detector_flags.h"
#include "planish/budget.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/json.h"
#include "planish/targets.h"
#include "planish/text.h"

namespace planish::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kFallbacksListed = 10;

// The layers that run on the reference, the slowest first.
struct Fallbacks {
  std::vector<Context::LayerTime> layers;  // Their times are NaN if they could not be measured.
  double seconds = 0;
  double run_seconds = 0;  // Of all layers.
};

std::vector<Context::LayerTime> profile_on_generated_inputs(const Engine& engine) {
  const BuildReport& report = engine.report();
  std::vector<Context::LayerTime> untimed;
  for (const LayerInfo& layer : report.layers) untimed.push_back({layer, NAN});
  if (!report.all_layers) return untimed;
  try {
    std::vector<Tensor> inputs;
    for (const TensorInfo& input : engine.interface().inputs)
      inputs.push_back(generate_input({input.dtype, report.input_shapes[inputs.size()]}));
    Context context(engine);
    context.set_inputs(inputs);
    return context.profile();
  } catch (const Error& error) {  // The engine is sound and saved; it may just not take made-up values.
    notice(fmt::format("cannot time the fallbacks on generated inputs: {}", error.what()));
    return untimed;
  }
}

Fallbacks measure_fallbacks(const Engine& engine) {
  Fallbacks found;
  if (std::ranges::none_of(engine.report().layers, &LayerInfo::fallback)) return found;
  for (const Context::LayerTime& timed : profile_on_generated_inputs(engine)) {
    found.run_seconds += timed.seconds;
    if (!timed.layer.fallback) continue;
    found.seconds += timed.seconds;
    found.layers.push_back(timed);
  }
  std::ranges::stable_sort(found.layers, std::greater(), &Context::LayerTime::seconds);
  return found;
}

void add_fallback_rows(const Fallbacks& fallbacks, std::vector<std::vector<std::string>>& rows) {
  if (fallbacks.layers.empty()) return rows.push_back({"Fallbacks", "none"});
  const bool timed = !std::isnan(fallbacks.seconds);
  std::string summary = count_text(std::ssize(fallbacks.layers), "layer") + " on the slow reference";
  if (timed)
    summary += fmt::format(": {} of {} a run", duration_text(fallbacks.seconds), duration_text(fallbacks.run_seconds));
  rows.push_back({"Fallbacks", summary});
  for (const auto& [layer, seconds] :
       std::span(fallbacks.layers).first(std::min(fallbacks.layers.size(), kFallbacksListed)))
    rows.push_back({"", fmt::format("{:>9}  {} {}: {}", timed ? duration_text(seconds) : "", layer.op, layer.shape,
                                    nodes_text(layer))});
  if (fallbacks.layers.size() > kFallbacksListed) rows.push_back({"", "`planish bench --profile` lists the rest"});
}

using KeptWide = std::optional<std::vector<accuracy::Overflow>>;  // Unset if there are no samples.

void add_overflow_rows(const KeptWide& overflows, std::vector<std::vector<std::string>>& rows) {
  if (!overflows) return;
  rows.push_back({"Kept wide", overflows->empty() ? "nothing: the samples stay well inside float16"
                                                  : "for fp16, as the samples reach"});
  for (const accuracy::Overflow& one : *overflows)
    rows.push_back({"", fmt::format("{:>9.3g}  {} of {}", one.largest, one.factor ? "a factor" : "the result",
                                    nodes_text({.nodes = one.nodes}))});
}

void add_integer_row(const BuildReport& report, std::vector<std::vector<std::string>>& rows) {
  const auto integers = std::ranges::count(report.layers, true, &LayerInfo::integers);
  if (integers > 0 || report.precision == Precision::kInt8) rows.push_back({"In int8", count_text(integers, "layer")});
}

void add_budget_rows(const std::optional<Spending>& spending, std::vector<std::vector<std::string>>& rows) {
  if (!spending) return;
  const std::string accuracy = spending->reference_map
                                   ? fmt::format("mAP50-95 {:.4f} against {:.4f} in fp32",
                                                 *spending->reference_map - spending->loss, *spending->reference_map)
                                   : fmt::format("an error of {:.3g}", spending->loss);
  rows.push_back({"Budget", fmt::format("{} met: {}, at {} a run", spending->allowed, accuracy,
                                        duration_text(spending->run_seconds))});
  for (const accuracy::Sensitivity& layer : spending->lifted)
    rows.push_back({&layer == spending->lifted.data() ? "Lifted" : "",
                    fmt::format("{:>9.3g}  {}", layer.error, nodes_text({.nodes = layer.nodes}))});
}

Json spending_json(const Spending& spending) {
  Json json = {
      {"allowed", spending.allowed}, {"run_ms", milliseconds(spending.run_seconds)}, {"lifted", Json::array()}};
  if (spending.reference_map) {
    json.update({{"map50_95", *spending.reference_map - spending.loss}, {"fp32_map50_95", *spending.reference_map}});
  } else {
    json["error"] = spending.loss;
  }
  for (const accuracy::Sensitivity& layer : spending.lifted)
    json["lifted"].push_back({{"nodes", layer.nodes}, {"error", layer.error}});
  return json;
}

void add_accuracy_json(const KeptWide& overflows, const std::optional<Spending>& spending, Json& result) {
  if (overflows) {
    Json& wide = result["kept_wide"] = Json::array();
    for (const accuracy::Overflow& one : *overflows)
      wide.push_back({{"tensor", one.factor ? "factor" : "result"}, {"nodes", one.nodes}, {"largest", one.largest}});
  }
  if (spending) result["budget"] = spending_json(*spending);
}

void print_report(const Engine& engine, const Fallbacks& fallbacks, const KeptWide& overflows,
                  const std::optional<Spending>& spending, const std::string& path, int64_t file_bytes, bool tuned) {
  const BuildReport& report = engine.report();
  std::vector<std::vector<std::string>> rows = {
      {"Target", device_text(report)},
      {tuned ? "Tuned at" : "Not tuned", shapes_text(engine.interface().inputs, report.input_shapes)},
      {"Layers", fmt::format("{} fused into {}", count_text(static_cast<int64_t>(report.model_nodes), "node"),
                             count_text(std::ssize(report.layers), "layer"))}};
  add_overflow_rows(overflows, rows);
  add_integer_row(report, rows);
  add_budget_rows(spending, rows);
  add_fallback_rows(fallbacks, rows);
  rows.push_back({"Memory", memory_text(report)});
  rows.push_back(
      {"Time", fmt::format("{}, {} timed", duration_text(report.seconds), count_text(report.tactics_timed, "tactic"))});
  print(fmt::format("Built {} ({})\n{}", path, size_text(file_bytes), table_text("<<", rows)));
}

Json target_build_json(const TargetRecord& record, const TargetBuild& built) {
  Json json = target_json(record);
  json.update(report_json(built.report, built.interface.inputs));
  json.erase("device_name");
  if (!built.present) json["device"] = json["weight_bytes"] = Json();
  Json& fallbacks = json["fallbacks"] = Json::array();
  for (const LayerInfo& layer : built.report.layers)
    if (layer.fallback) fallbacks.push_back(layer_json(layer, NAN));
  return json;
}

void add_target_rows(const TargetRecord& record, const TargetBuild& built,
                     std::vector<std::vector<std::string>>& rows) {
  const BuildReport& report = built.report;
  const std::string absent = record.name.empty() ? "not in this machine" : "not in this machine, as " + record.name;
  rows.push_back(
      {record.kind, built.present ? device_text(report) : fmt::format("{}, {}", absent, name_of(report.precision))});
  const auto fallbacks = std::ranges::count(report.layers, true, &LayerInfo::fallback);
  rows.push_back({"", fmt::format("{}, {} on the slow reference", count_text(std::ssize(report.layers), "layer"),
                                  fallbacks == 0 ? "none" : std::to_string(fallbacks))});
  rows.push_back({"", holdings_text(record)});
}

void add_target_kinds(const std::string& list, std::vector<std::string>& kinds) {
  const std::vector<std::string> known = target_kinds();
  for (size_t at = 0; at <= list.size();) {
    const std::string kind = list.substr(at, list.find(',', at) - at);
    if (std::ranges::count(known, kind) == 0)
      refuse("--target", kind, fmt::format("one of {}", fmt::join(known, ", ")));
    if (std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
    at += kind.size() + 1;
  }
}

struct BuildFlags {
  std::string output;
  std::vector<std::string> targets;  // None: the one device.
  CalibrationFlags calibration;
  BudgetFlags budget;
  PipelineFlags pipeline;
};

// `kinds` are those that it has just been built for.
using Save = std::function<void(Blueprint blueprint, const std::set<std::string>& kinds)>;

void build_for_targets(Blueprint blueprint, const RuntimeOptions& runtime, const BuildFlags& flags, const Save& save,
                       bool as_json, const KeptWide& overflows, const std::optional<Spending>& spending) {
  std::set<std::string> kinds;
  Json targets = Json::array();
  std::vector<std::vector<std::string>> rows;
  for (const std::string& kind : flags.targets) {
    const TargetBuild built = build_for(kind, blueprint, runtime);
    targets.push_back(target_build_json(blueprint.targets[built.record], built));
    add_target_rows(blueprint.targets[built.record], built, rows);
    kinds.insert(blueprint.targets[built.record].kind);
  }
  save(std::move(blueprint), kinds);

  const auto file_bytes = static_cast<int64_t>(fs::file_size(flags.output));
  if (as_json) {
    Json result = {{"engine", flags.output}, {"engine_bytes", file_bytes}, {"targets", targets}};
    add_accuracy_json(overflows, spending, result);
    return print_json(result);
  }
  add_overflow_rows(overflows, rows);
  add_budget_rows(spending, rows);
  print(fmt::format("Built {} ({})\n{}", flags.output, size_text(file_bytes), table_text("<<", rows)));
}

int build(const CommonFlags& common, const BuildFlags& flags) {
  flags.pipeline.require_consistent(flags.calibration.has_pictures() || flags.budget.given());
  const Blueprint given = load_model_file(common.model, common.weights);
  OpenModel model = open_model(common, given);
  RuntimeOptions runtime = common.runtime;  // An engine is tuned too.
  runtime.may_compile = true;
  model.runtime = runtime;
  model.runtime.require_tuned = false;  // It is for the result, and not for the trials of a budget.
  flags.budget.require_consistent(model.blueprint, flags.calibration.has_samples());
  require_writable(flags.output, common);
  if (const std::string& cache = flags.calibration.cache();
      !cache.empty() && fs::weakly_canonical(fs::absolute(cache)) == fs::weakly_canonical(fs::absolute(flags.output)))
    throw UsageError("--output and --calib-cache are the same file");
  const auto [samples, overflows] = flags.calibration.apply(model, flags.pipeline.detector());
  std::optional<Spending> spending;
  if (flags.budget.given()) spending = flags.budget.meet(model, common, samples, flags.pipeline.detector());
  flags.pipeline.apply(model.blueprint);
  const bool changed = model.blueprint.model != given.model || model.blueprint.options != given.options;
  const Save save = [&](Blueprint built, const std::set<std::string>& kinds) {
    if (changed) renew_targets(built, kinds, runtime);
    save_blueprint(built, flags.output);
  };
  if (!flags.targets.empty()) {
    build_for_targets(std::move(model.blueprint), runtime, flags, save, common.json, overflows, spending);
    return kDone;
  }
  const Engine engine(std::move(model.blueprint), runtime);
  save(engine.blueprint(), {engine.target().traits().kind});

  const auto file_bytes = static_cast<int64_t>(fs::file_size(flags.output));
  const Fallbacks fallbacks = measure_fallbacks(engine);
  if (!common.json) {
    print_report(engine, fallbacks, overflows, spending, flags.output, file_bytes, common.runtime.tune);
    return kDone;
  }
  Json result = {{"engine", flags.output}, {"engine_bytes", file_bytes}};
  result.update(report_json(engine.report(), engine.interface().inputs));
  Json& list = result["fallbacks"] = Json::array();
  for (const auto& [layer, seconds] : fallbacks.layers) list.push_back(layer_json(layer, seconds));
  add_accuracy_json(overflows, spending, result);
  print_json(result);
  return kDone;
}

}  // namespace

Action build_command(Grammar& grammar) {
  const auto flags = std::make_shared<BuildFlags>();
  grammar.path("-o,--output", "ENGINE", "The file to write", flags->output).required = true;
  grammar
      .value("--target", "KIND,...", "Build for these, here or not: cpu, sm_75, sm_87, sm_90a and so on",
             [flags](const std::string& list) { add_target_kinds(list, flags->targets); })
      .kind = Flag::Kind::kRepeated;
  flags->calibration.add_to(grammar);
  flags->budget.add_to(grammar);
  flags->pipeline.add_to(grammar);
  return [flags](const CommonFlags& common) { return build(common, *flags); };
}

}  // namespace planish::cli
