#include "compat/trtexec_flags.h"

#include <algorithm>
#include <cmath>

#include "base/text_file.h"
#include "flags/grammar.h"
#include "planish/text.h"

namespace planish::cli {
namespace {

constexpr double kYear = 365 * 86400;
constexpr int kMostProfiles = 64;
constexpr int kMostStreams = 64;

struct Meaningless {
  std::string_view flags;
  std::string_view reason;
};

constexpr Meaningless kMeaningless[] = {
    {"--useDLACore --allowGPUFallback --buildDLAStandalone --safe --consistency --restricted",
     "Planish has no DLA or safety mode, and runs every layer on the GPU or the CPU"},
    {"--sparsity", "Planish has no sparse kernels"},
    {"--calibProfile --minShapesCalib --optShapesCalib --maxShapesCalib", "a calibration cache holds for any shapes"},
    {"--explicitBatch --explicitPrecision --batch --maxBatch", "the batch and the types are always the model's"},
    {"--minTiming --avgTiming --heuristic --tacticSources --maxTactics --preview --directIO --maxAuxStreams "
     "--noCompilationCache --errorOnTimingCacheMiss --tilingOptimizationLevel --l2LimitForTiling",
     "Planish has tactics of its own, and --builderOptimizationLevel says how hard it searches"},
    {"--noBuilderCache", "timings are kept in Planish's cache folder, which PLANISH_CACHE_DIR moves"},
    {"--refit --stripWeights --stripAllWeights", "every engine holds its weights, and can be refitted"},
    {"--versionCompatible --vc --hardwareCompatibilityLevel --excludeLeanRuntime --useRuntime --runtimePlatform",
     "every engine loads under later releases and on other GPUs"},
    {"--allocationStrategy --useManagedMemory --allowWeightStreaming --weightStreamingBudget --persistentCacheRatio",
     "Planish manages the memory of an engine itself"},
    {"--useSpinWait --noSpinWait", "the driver chooses how to wait"},
    {"--noCudaGraph", "a GPU always replays a CUDA graph"},
    {"--nvtxMode --monitorMemory --dumpRefit --dumpOptimizationProfile", "Planish does not report that"},
};

std::vector<std::string_view> items_of(std::string_view list) { return split(list, ","); }

// NAME:VALUE, cut at the last colon; or 'NAME':VALUE.
std::pair<std::string, std::string> named_item(std::string_view flag, std::string_view item) {
  const bool quoted = item.find('\'') != std::string_view::npos;
  const size_t colon = quoted ? item.find("':", 1) + 1 : item.rfind(':');
  if (quoted ? !item.starts_with('\'') || colon == 0 : colon == std::string_view::npos)
    refuse(flag, item, "NAME:VALUE or 'NAME':VALUE");
  return {std::string(quoted ? item.substr(1, colon - 2) : item.substr(0, colon)), std::string(item.substr(colon + 1))};
}

void read_shapes(std::string_view flag, std::string_view list, Shapes& shapes) {
  for (const std::string_view item : items_of(list)) {
    const auto [name, text] = named_item(flag, item);
    shapes[name] = numbers_within(text, 'x', int64_t{0}, kMaxElements);
    if (shapes[name].empty() && !text.empty() && text != "scalar")
      refuse(flag, item, "a name and a shape, such as images:1x3x640x640");
  }
}

DType type_named(std::string_view flag, std::string_view name) {
  for (const DType dtype : kAllDTypes)
    if (trtexec_name_of(dtype) == name) return dtype;
  refuse(flag, name, "one of fp32, fp16, bf16, int32, int64, int8, uint8 and bool");
}

// MiB, unless it ends with B, K, M or G, or with KiB, MB and the like.
int64_t bytes_of(std::string_view flag, std::string_view text) {
  constexpr std::string_view kUnits = "bkmg";
  const size_t digits = text.find_last_of("0123456789.") + 1;
  const std::string suffix = digits == text.size() ? "m" : lower_case(text.substr(digits));
  const size_t unit = kUnits.find(suffix[0]);
  const std::optional<double> number = number_within(text.substr(0, digits), 0.0, 1e18);
  const std::string rest = suffix.substr(1);
  if (!number || unit == std::string_view::npos || !(rest.empty() || (unit > 0 && (rest == "b" || rest == "ib"))))
    refuse(flag, text, "a size, such as 4096 (MiB) or 4G");
  return static_cast<int64_t>(std::min(std::ldexp(*number, 10 * static_cast<int>(unit)), 1e18));
}

void add_precision_flags(Grammar& grammar, TrtexecFlags& flags) {
  const auto permit = [&](const std::string& name, const std::string& help) {
    grammar.value("--" + name, "", help, [&flags, name](const std::string&) { flags.precisions.insert(name); }).kind =
        Flag::Kind::kSwitch;
  };
  permit("fp16", "Permit FP16");
  permit("bf16", "Permit BF16");
  permit("int8", "Permit INT8, with --calib or a quantised model, and FP16");
  permit("best", "The same");
  for (const char* name : {"fp8", "int4"}) permit(name, "Taken as --fp16");
  grammar.path("--calib", "FILE", "A calibration cache", flags.calibration_cache);
  grammar.toggle("--noTF32", "Do not round FP32 products to TF32", flags.tf32, false);
  grammar.toggle("--stronglyTyped", "Compute in the model's own types", flags.strongly_typed);
  grammar.choice("--precisionConstraints", {"none", "prefer", "obey"}, "Whether the next two count", flags.constraints);
  const auto add_layers = [&](const std::string& flag, const std::string& help, TrtexecFlags::LayerTypes& layers) {
    grammar.value(flag, "NAME:fp32,...", help, [flag, &layers](const std::string& list) {
      for (const std::string_view item : items_of(list)) {
        const auto [name, types] = named_item(flag, item);
        for (const std::string_view type : split(types, "+")) layers.emplace_back(name, type_named(flag, type));
      }
    });
  };
  add_layers("--layerPrecisions", "By the names of ONNX nodes, which may hold a *", flags.layer_precisions);
  add_layers("--layerOutputTypes", "A layer with an FP32 output computes in FP32", flags.layer_outputs);
  const auto add_formats = [&](const std::string& flag, std::vector<DType>& types) {
    grammar.value(flag, "fp16:chw,...", "One type for all, or one for each", [flag, &types](const std::string& list) {
      for (const std::string_view item : items_of(list)) {
        const auto [type, layouts] = named_item(flag, item);
        if (std::ranges::count(split(layouts, "+"), "chw") == 0)
          refuse(flag, layouts, "chw, the only layout of inputs and outputs that Planish has");
        types.push_back(type_named(flag, type));
      }
    });
  };
  add_formats("--inputIOFormats", flags.input_types);
  add_formats("--outputIOFormats", flags.output_types);
}

Grammar build_grammar(TrtexecFlags& flags) {
  Grammar grammar;
  const auto add_shapes = [&](const std::string& flag, const std::string& help, Shapes Profile::*kind) {
    grammar.value(flag, "NAME:1x3x8x8,...", help, [&flags, flag, kind](const std::string& list) {
      read_shapes(flag, list, flags.profiles.back().*kind);
    });
  };
  add_shapes("--minShapes", "The smallest shapes", &Profile::min);
  add_shapes("--optShapes", "The shapes to tune at; alone, the only ones", &Profile::opt);
  add_shapes("--maxShapes", "The largest shapes", &Profile::max);
  grammar.value("--profile", "N", "The shapes that follow are profile N's", [&flags](const std::string& text) {
    const int next = static_cast<int>(flags.profiles.size()) - (flags.profiles.back().opt.empty() ? 1 : 0);
    if (next >= kMostProfiles || !number_within(text, next, next))
      refuse("--profile", text, fmt::format("{}, the next of at most {} profiles", next, kMostProfiles));
    flags.profiles.resize(next + 1);
  });
  add_precision_flags(grammar, flags);
  grammar.value("--workspace", "MIB", "The most scratch memory that a tactic may use",
                [&flags](const std::string& text) { flags.workspace = bytes_of("--workspace", text); });
  grammar.value("--memPoolSize", "workspace:SIZE", "The same", [&flags](const std::string& list) {
    for (const std::string_view item : items_of(list)) {
      const auto [pool, size] = named_item("--memPoolSize", item);
      const int64_t bytes = bytes_of("--memPoolSize", size);
      if (pool == "workspace")
        flags.workspace = bytes;
      else if (pool.starts_with("dla") || pool == "tacticSharedMem")
        flags.ignored.push_back(fmt::format("--memPoolSize={} has no effect: Planish has no such pool", pool));
      else
        refuse("--memPoolSize", pool, "a pool, such as workspace");
    }
  });
  grammar.number("--builderOptimizationLevel", "0 guesses, 1-2 are quick, 4-5 time every tactic", flags.level, 0, 5);
  grammar.path("--timingCacheFile", "FILE", "Timings to use and to add to", flags.timing_cache);
  return grammar;
}

void add_running_flags(Grammar& grammar, TrtexecFlags& flags) {
  for (const char* flag : {"--skipInference", "--buildOnly"})
    grammar.toggle(flag, "Stop once the engine is built", flags.skip_inference);
  grammar.value("--shapes", "NAME:1x3x8x8,...", "The shapes to run",
                [&flags](const std::string& list) { read_shapes("--shapes", list, flags.shapes); });
  grammar.number("--useProfile", "Else run at this profile's --optShapes", flags.use_profile, 0, kMostProfiles - 1);
  grammar.value("--loadInputs", "NAME:FILE,...", "Raw values (default: generated)", [&flags](const std::string& list) {
    for (const std::string_view item : items_of(list)) flags.input_files.insert(named_item("--loadInputs", item));
  });
  grammar.number("--warmUp", "Milliseconds to run before measuring", flags.warm_up_ms, 0.0, kYear);
  grammar.number("--duration", "Seconds to measure at least; -1 until Ctrl-C", flags.duration_s, -1.0, kYear);
  grammar.number("--iterations", "Runs to measure at least", flags.iterations, 0, 10'000'000);
  grammar.number("--sleepTime", "Milliseconds to wait before the first run", flags.sleep_ms, 0.0, kYear);
  grammar.number("--idleTime", "Milliseconds to wait between runs", flags.idle_ms, 0.0, kYear);
  for (const char* flag : {"--infStreams", "--streams"})
    grammar.number(flag, "Contexts that run at once", flags.streams, 1, kMostStreams);
  grammar.toggle("--noDataTransfers", "Copy no inputs or outputs", flags.transfers, false);
  grammar.toggle("--includeDataTransfers", "Copy them (the default)", flags.transfers);
  grammar.toggle("--exposeDMA", "Do not overlap copies with computing", flags.overlap, false);
  for (const char* flag : {"--useCudaGraph", "--threads", "--separateProfileRun"})
    grammar.value(flag, "", "Always so", [](const std::string&) {}).kind = Flag::Kind::kSwitch;
}

void add_reporting_flags(Grammar& grammar, TrtexecFlags& flags) {
  grammar.toggle("--verbose", "List each layer's tactic", flags.verbose);
  grammar.number("--avgRuns", "Runs for each line of the trace", flags.average_runs, 1, 10'000'000);
  grammar.value("--percentile", "P,...", "(default: 90,95,99)", [&flags](const std::string& list) {
    flags.percentiles = numbers_within(list, ',', 0.0, 100.0);
    if (flags.percentiles.empty()) refuse("--percentile", list, "a list of numbers from 0 to 100");
  });
  grammar.choice("--profilingVerbosity", {"layer_names_only", "detailed", "none"}, "For layers", flags.verbosity);
  grammar.toggle("--dumpOutput", "Print the last outputs", flags.dump_output);
  grammar.toggle("--dumpProfile", "Print each layer's time", flags.dump_profile);
  grammar.toggle("--dumpLayerInfo", "Print the layers", flags.dump_layers);
  grammar.toggle("--dumpRawBindingsToFile", "Write each input and output to a .raw file", flags.dump_bindings);
  grammar.path("--exportTimes", "FILE", "Write each run's times as JSON", flags.export_times);
  grammar.path("--exportOutput", "FILE", "Write the last outputs as JSON", flags.export_output);
  grammar.path("--exportProfile", "FILE", "Write each layer's time as JSON", flags.export_profile);
  grammar.path("--exportLayerInfo", "FILE", "Write the layers as JSON", flags.export_layers);
}

Grammar general_grammar(TrtexecFlags& flags) {
  Grammar grammar;
  grammar.path("--onnx", "FILE", "The model to build", flags.onnx);
  grammar.path("--saveEngine", "FILE", "Where to write its engine", flags.save_engine);
  grammar.path("--loadEngine", "FILE", "An engine to run instead", flags.load_engine);
  grammar.number("--device", "The GPU's number", flags.device, 0, 1024);
  for (const char* flag : {"--plugins", "--staticPlugins", "--dynamicPlugins"})
    grammar.repeated(flag, "FILE", "A Planish plugin", flags.plugins);
  add_running_flags(grammar, flags);
  add_reporting_flags(grammar, flags);
  for (const char* flag : {"--help", "-h"}) grammar.toggle(flag, "Print this", flags.help);
  return grammar;
}

// False if the grammar lacks the flag.
bool take(const Grammar& grammar, const std::string& name, const std::string& argument) {
  const auto flag = std::ranges::find(grammar.flags(), name, &Flag::name);
  if (flag == grammar.flags().end()) return false;
  const bool has_value = argument.size() > name.size();
  if (flag->kind == Flag::Kind::kSwitch && has_value) throw UsageError(fmt::format("{} takes no value", name));
  if (flag->kind != Flag::Kind::kSwitch && !has_value)
    throw UsageError(fmt::format("{0} needs a value, as in {0}={1}", name, flag->value_name));
  flag->take(has_value ? argument.substr(name.size() + 1) : "");
  return true;
}

std::string_view why_meaningless(const std::string& name) {
  for (const Meaningless& group : kMeaningless)
    if (std::ranges::count(split(group.flags, " "), name) > 0) return group.reason;
  if (name == "--deploy" || name == "--model" || name == "--uff")
    throw UsageError(name + " is for Caffe or UFF models, which Planish cannot read: export to ONNX, and give --onnx");
  throw UsageError("Unknown option: " + name);
}

void check_together(const TrtexecFlags& flags) {
  if (flags.onnx.empty() && flags.load_engine.empty()) throw UsageError("give --onnx=FILE or --loadEngine=FILE");
  if (!flags.load_engine.empty() && !flags.save_engine.empty())
    throw UsageError("--loadEngine and --saveEngine do not go together");
  if (flags.strongly_typed && !flags.precisions.empty())
    throw UsageError(fmt::format("--stronglyTyped and --{} do not go together", *flags.precisions.begin()));
  for (const Profile& profile : flags.profiles)
    for (const Shapes* bounds : {&profile.min, &profile.max})
      for (const auto& [name, shape] : *bounds)
        if (!profile.min.contains(name) || !profile.opt.contains(name) || !profile.max.contains(name))
          throw UsageError(
              fmt::format("give \"{}\" all of --minShapes, --optShapes and --maxShapes, or --optShapes alone", name));
}

}  // namespace

std::string trtexec_name_of(DType dtype) {
  if (dtype == DType::kBFloat16) return "bf16";
  return is_float(dtype) ? fmt::format("fp{}", 8 * size_of(dtype)) : std::string(name_of(dtype));
}

TrtexecFlags parse_trtexec_flags(std::span<char* const> arguments) {
  TrtexecFlags flags;
  const Grammar general = general_grammar(flags), building = build_grammar(flags);
  for (const std::string argument : arguments) {
    const std::string name = argument.substr(0, argument.find('='));
    if (take(general, name, argument)) continue;
    if (!take(building, name, argument))
      flags.ignored.push_back(fmt::format("{} has no effect: {}", name, why_meaningless(name)));
    else if (flags.first_build_flag.empty())
      flags.first_build_flag = name;
  }
  flags.help |= arguments.empty();
  if (!flags.help) check_together(flags);
  return flags;
}

std::string trtexec_help() {
  TrtexecFlags flags;
  const auto table_of = [](const Grammar& grammar) {
    std::vector<std::vector<std::string>> rows;
    for (const Flag& flag : grammar.flags())
      rows.push_back({flag.name + (flag.value_name.empty() ? "" : "=") + flag.value_name, flag.help});
    return table_text("<<", rows);
  };
  std::string text = fmt::format(
      "Builds and times a Planish engine, with the flags of TensorRT's trtexec.\n\n{}\nBuilding:\n{}\n"
      "These have no effect, and give a warning:\n",
      table_of(general_grammar(flags)), table_of(build_grammar(flags)));
  for (const Meaningless& group : kMeaningless) text += fmt::format("  {}\n      {}\n", group.flags, group.reason);
  return text;
}

}  // namespace planish::cli
