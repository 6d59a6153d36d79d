// The flags of every command.
#include <climits>

#include "flags/model.h"
#include "import/onnx/plugins.h"

namespace planish::cli {
namespace {

constexpr int kMaxThreads = 1024;

Device parse_device(const std::string& text) {
  if (text == "auto") return {Device::Kind::kAuto};
  if (text == "cpu") return {Device::Kind::kCpu};
  if (text == "cuda") return {Device::Kind::kCuda};
  constexpr std::string_view kPrefix = "cuda:";
  const auto ordinal =
      text.starts_with(kPrefix) ? number_within(text.substr(kPrefix.size()), 0, INT_MAX) : std::nullopt;
  if (!ordinal) refuse("--device", text, "auto, cpu, cuda or cuda:N");
  return {Device::Kind::kCuda, *ordinal};
}

// An input's second shape belongs to the second profile, and so on.
void add_shapes(Grammar& grammar, const std::string& flag, const std::string& help, std::vector<Profile>& profiles,
                Shapes Profile::*kind) {
  grammar.named(flag, "1x3x640x640", help, [&profiles, kind](const std::string& name, std::string_view text) {
    const Shape shape = numbers_within(text, 'x', int64_t{0}, kMaxElements);
    for (Profile& profile : profiles)
      if ((profile.*kind).emplace(name, shape).second) return !shape.empty();
    (profiles.emplace_back().*kind).emplace(name, shape);
    return !shape.empty();
  });
}

void add_conversions(Grammar& grammar, std::map<std::string, ConversionFlags>& conversions) {
  grammar.named("--input-type", "uint8", "Take an input as this type, and convert it on the device",
                [&conversions](const std::string& name, std::string_view text) {
                  return (conversions[name].dtype = dtype_named(text)).has_value();
                });
  const auto add_numbers = [&](const std::string& flag, const std::string& example, const std::string& help,
                               std::vector<double> ConversionFlags::*numbers) {
    grammar.named(flag, example, help, [&conversions, numbers](const std::string& name, std::string_view text) {
      constexpr double kLargest = std::numeric_limits<float>::max();
      return !(conversions[name].*numbers = numbers_within(text, ',', -kLargest, kLargest)).empty();
    });
  };
  add_numbers("--input-mean", "123.7,116.3,103.5", "Subtract this from it: one number, or one a channel",
              &ConversionFlags::mean);
  add_numbers("--input-scale", "0.003921569", "Then multiply it by this", &ConversionFlags::scale);
}

void add_tuning(Grammar& grammar, CommonFlags& flags) {
  grammar.value("--tune", "none|quick|normal|exhaustive", "How many tactics to time (default: normal)",
                [&runtime = flags.runtime](const std::string& text) {
                  runtime.tune = text != "none";
                  if (text == "quick")
                    runtime.effort = Effort::kQuick;
                  else if (text == "exhaustive")
                    runtime.effort = Effort::kExhaustive;
                  else if (runtime.tune && text != "normal")
                    refuse("--tune", text, "none, quick, normal or exhaustive");
                });
  grammar.toggle("--no-tune", "The same as --tune none: guess the tactics", flags.runtime.tune, false);
  grammar
      .value("--require-tuned", "",
             "Fail where a tactic would be timed or guessed, or a kernel compiled outside `build`",
             [&runtime = flags.runtime](const std::string&) {
               runtime.require_tuned = true;
               runtime.may_compile = false;
             })
      .kind = Flag::Kind::kSwitch;
  grammar.repeated("--timing-cache", "FILE", "Timings to use; the first file is also added to",
                   flags.runtime.timing_caches);
  grammar.value("--workspace", "MIB", "The most scratch memory that a tactic may use (default: no bound)",
                [&flags](const std::string& text) {
                  const std::optional<double> mib = number_within(text, 0.0, 1e9);
                  if (!mib) refuse("--workspace", text, "a number of MiB, such as 256");
                  flags.workspace = static_cast<int64_t>(*mib * (1 << 20));
                });
}

}  // namespace

void add_common_flags(Grammar& grammar, CommonFlags& flags) {
  grammar.path("MODEL", "", "An ONNX model, an engine, a Darknet cfg or an nvinfer config", flags.model).required =
      true;
  grammar.path("--weights", "FILE", "A Darknet cfg's weights (default: the .weights file beside it)", flags.weights);
  grammar.toggle("--json", "Print the results as JSON", flags.json);
  grammar.value("--device", "auto|cpu|cuda[:N]", "Where to run (default: the first GPU, else the CPU)",
                [&flags](const std::string& text) { flags.runtime.device = parse_device(text); });
  grammar.value("--precision", "fp32|tf32|fp16|bf16|int8", "What matrix ops may round to (default: the model's own)",
                [&flags](const std::string& text) {
                  flags.precision = precision_named(text);
                  if (!flags.precision) refuse("--precision", text, "fp32, tf32, fp16, bf16 or int8");
                });
  grammar
      .value("--layer-precision", "PATTERN:fp32", "The precision of the nodes whose names match, as in a shell",
             [&flags](const std::string& text) {
               const size_t colon = text.rfind(':');
               const std::optional<Precision> precision = precision_named(text.substr(colon + 1));
               if (colon == std::string::npos || !precision)
                 refuse("--layer-precision", text, "a pattern and a precision, such as '/head/*:fp32'");
               flags.layer_precisions.push_back({text.substr(0, colon), *precision});
             })
      .kind = Flag::Kind::kRepeated;
  grammar.number("--threads", "CPU threads (default: one a core)", flags.runtime.threads, 0, kMaxThreads);
  add_shapes(grammar, "--shape", "The shape to tune a dynamic input at", flags.profiles, &Profile::opt);
  add_shapes(grammar, "--min-shape", "Its smallest shape", flags.profiles, &Profile::min);
  add_shapes(grammar, "--max-shape", "Its largest shape", flags.profiles, &Profile::max);
  add_conversions(grammar, flags.conversions);
  grammar.named("--output-type", "float16", "Give an output as this type",
                [&flags](const std::string& name, std::string_view text) {
                  const std::optional<DType> dtype = dtype_named(text);
                  if (dtype) flags.output_types[name] = *dtype;
                  return dtype.has_value();
                });
  grammar.value("--plugin", "FILE", "A shared library with ops of your own", onnx::load_plugin).kind =
      Flag::Kind::kRepeated;
  add_tuning(grammar, flags);
}

}  // namespace planish::cli
