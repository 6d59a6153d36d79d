// The grammar of the command line. CLI11 is slow to compile, so only this file includes it.
#include <CLI/CLI.hpp>
#include <charconv>
#include <filesystem>

#include "planish/commands.h"
#include "planish/console.h"

namespace planish::cli {
namespace {

using Strings = std::vector<std::string>;

constexpr int kMaxThreads = 1024;

[[noreturn]] void refuse(const std::string& flag, const std::string& value, std::string_view wanted) {
  throw CLI::ValidationError(flag, fmt::format("\"{}\" is not {}", value, wanted));
}

// In decimal, with nothing after it. Written so that NaN is outside every range.
template <class T>
std::optional<T> number_within(std::string_view text, T low, T high) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool valid = error == std::errc() && end == text.data() + text.size() && value >= low && value <= high;
  return valid ? std::optional(value) : std::nullopt;
}

// An option whose one value goes to `take`.
CLI::Option* add_value(CLI::App& command, const std::string& flag, const std::string& value_name,
                       const std::string& help, const std::function<void(const std::string&)>& take) {
  return command.add_option_function<std::string>(flag, take, help)->type_name(value_name);
}

CLI::Option* add_path(CLI::App& command, const std::string& flag, const std::string& value_name,
                      const std::string& help, std::string& target) {
  return add_value(command, flag, value_name, help, [flag, &target](const std::string& text) {
    if (text.empty()) refuse(flag, text, "a path");
    target = text;
  });
}

// An option that may be given again and again. Each takes one value, so that it never swallows MODEL.
void add_repeated(CLI::App& command, const std::string& flag, const std::string& value_name, const std::string& help,
                  const std::function<void(const Strings&)>& take) {
  command.add_option_function<Strings>(flag, take, help)->type_name(value_name)->allow_extra_args(false);
}

template <class T>
CLI::Option* add_number(CLI::App& command, const std::string& flag, const std::string& help, T& target, T low, T high) {
  constexpr bool kWhole = std::is_integral_v<T>;
  const std::string with_default = target == 0 ? help : fmt::format("{} (default: {})", help, target);
  return add_value(command, flag, kWhole ? "N" : "X", with_default, [=, &target](const std::string& text) {
    const std::optional<T> number = number_within(text, low, high);
    if (!number) refuse(flag, text, fmt::format("a {}number from {} to {}", kWhole ? "whole " : "", low, high));
    target = *number;
  });
}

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

// NAME:VALUE, again and again. The name may itself hold colons, or be left out. `take` says whether the value is good.
void add_named(CLI::App& command, const std::string& flag, const std::string& example, const std::string& help,
               const std::function<bool(const std::string& name, std::string_view value)>& take) {
  add_repeated(command, flag, "NAME:" + example, help, [=](const Strings& values) {
    for (const std::string& text : values) {
      const size_t colon = text.rfind(':');
      const bool named = colon != std::string::npos;
      if (!take(named ? text.substr(0, colon) : "", text.substr(named ? colon + 1 : 0)))
        refuse(flag, text, fmt::format("an input's name and a value, such as images:{}", example));
    }
  });
}

// Empty if any is not a number within the bounds.
template <class T>
std::vector<T> numbers_within(std::string_view text, char separator, T low, T high) {
  std::vector<T> numbers;
  for (size_t at = 0; at <= text.size();) {
    const size_t end = std::min(text.find(separator, at), text.size());
    const std::optional<T> number = number_within(text.substr(at, end - at), low, high);
    if (!number) return {};
    numbers.push_back(*number);
    at = end + 1;
  }
  return numbers;
}

// An input's second shape belongs to the second profile, and so on.
void add_shapes(CLI::App& command, const std::string& flag, const std::string& help, std::vector<Profile>& profiles,
                Shapes Profile::*kind) {
  add_named(command, flag, "1x3x640x640", help, [&profiles, kind](const std::string& name, std::string_view text) {
    const Shape shape = numbers_within(text, 'x', int64_t{0}, kMaxElements);
    for (Profile& profile : profiles)
      if ((profile.*kind).emplace(name, shape).second) return !shape.empty();
    (profiles.emplace_back().*kind).emplace(name, shape);
    return !shape.empty();
  });
}

void add_conversions(CLI::App& command, std::map<std::string, ConversionFlags>& conversions) {
  add_named(command, "--input-type", "uint8", "Take a floating-point input as this type, and convert it on the device",
            [&conversions](const std::string& name, std::string_view text) {
              return (conversions[name].dtype = dtype_named(text)).has_value();
            });
  const auto add_numbers = [&](const std::string& flag, const std::string& example, const std::string& help,
                               std::vector<double> ConversionFlags::*numbers) {
    add_named(command, flag, example, help, [&conversions, numbers](const std::string& name, std::string_view text) {
      constexpr double kLargest = std::numeric_limits<float>::max();
      return !(conversions[name].*numbers = numbers_within(text, ',', -kLargest, kLargest)).empty();
    });
  };
  add_numbers("--input-mean", "123.7,116.3,103.5", "Subtract this from it: one number, or one a channel",
              &ConversionFlags::mean);
  add_numbers("--input-scale", "0.003921569", "Then multiply it by this", &ConversionFlags::scale);
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help, CommonFlags& flags) {
  CLI::App& command = *app.add_subcommand(name, help);
  add_path(command, "MODEL", "", "An ONNX model or an engine", flags.model)->required();
  command.option_defaults()->group("Options of every command");
  command.add_flag("--json", flags.json, "Print the results as JSON");
  add_value(command, "--device", "auto|cpu|cuda[:N]", "Where to run (default: the first GPU, else the CPU)",
            [&flags](const std::string& text) { flags.runtime.device = parse_device(text); });
  add_value(command, "--precision", "fp32|tf32|fp16|bf16|int8",
            "What matrix ops may round to (default: the model's own)", [&flags](const std::string& text) {
              flags.precision = precision_named(text);
              if (!flags.precision) refuse("--precision", text, "fp32, tf32, fp16, bf16 or int8");
            });
  add_number(command, "--threads", "CPU threads (default: one a core)", flags.runtime.threads, 0, kMaxThreads);
  add_shapes(command, "--shape", "The shape to tune a dynamic input at", flags.profiles, &Profile::opt);
  add_shapes(command, "--min-shape", "Its smallest shape", flags.profiles, &Profile::min);
  add_shapes(command, "--max-shape", "Its largest shape", flags.profiles, &Profile::max);
  add_conversions(command, flags.conversions);
  command.add_flag_callback(
      "--no-tune", [&flags] { flags.runtime.tune = false; }, "Guess the tactics; do not time them");
  command.option_defaults()->group("Options");
  return command;
}

void add_inputs(CLI::App& command, const std::string& help, Strings& target) {
  add_repeated(command, "--input", "NAME=FILE.npy", help, [&target](const Strings& values) { target = values; });
}

void add_flags(CLI::App& command, BenchFlags& flags) {
  constexpr double kDay = 86400;
  add_inputs(command, "Values for an input (default: generated)", flags.inputs);
  CLI::Option* seconds = add_number(command, "--seconds", "How long to measure", flags.seconds, 0.0, kDay);
  add_number(command, "--runs", "Measure this many runs instead", flags.runs, 1, 10'000'000)->excludes(seconds);
  add_number(command, "--warmup", "Seconds to run before measuring", flags.warmup, 0.0, kDay);
  command.add_flag("--profile", flags.profile, "Give each fused layer's time and tactic too");
}

void add_flags(CLI::App& command, DetectFlags& flags) {
  vision::DetectOptions& options = flags.options;
  command.add_option("SOURCE", flags.sources, "JPEG or PNG files, or folders of them")->type_name("")->required();
  add_number(command, "--conf", "Keep boxes that score more", options.confidence, 0.0F, 1.0F);
  add_number(command, "--iou", "Drop the worse of two boxes of a class that overlap more", options.iou, 0.0F, 1.0F);
  add_number(command, "--max-detections", "The most boxes in one picture", options.max_detections, 1, 30000);
  add_number(command, "--size", "The longer side that a dynamic model sees (default: its own, or 640)", options.size, 1,
             16384);
  add_path(command, "--names", "FILE", "Class names, one a line (default: the model's own)", flags.names_file);
  add_path(command, "--save", "DIR", "Write annotated pictures into this folder", flags.save_dir);
  std::string heads;
  for (const vision::Head& head : vision::all_heads())
    heads += fmt::format("{}{}", heads.empty() ? "" : "|", head.name);
  add_value(command, "--head", heads, "How to read the outputs (default: recognised)",
            [heads, &options](const std::string& text) {
              if (std::ranges::count(vision::all_heads(), text, &vision::Head::name) == 0)
                refuse("--head", text, "one of " + heads);
              options.head = text;
            });
}

// In reverse, as CLI11 takes them. It would read a file or folder called "[a,b]" as a list of two, but not "./[a,b]".
Strings arguments_for_cli11(int argc, char** argv) {
  Strings arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string& text = arguments.emplace_back(argv[i]);
    if (std::error_code error; text.starts_with('[') && text.ends_with(']') && std::filesystem::exists(text, error))
      text.insert(0, "./");
  }
  return arguments;
}

}  // namespace

int dispatch(int argc, char** argv) {
  CLI::App app("Compiles a model into an engine tuned for this machine's GPU or CPU, and runs it.", "planish");
  app.set_version_flag("--version", "planish " PLANISH_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(40);
  CommonFlags common;

  BuildFlags build_flags;
  CLI::App& build_command = add_command(app, "build", "Tune a model and save it as an engine", common);
  add_path(build_command, "-o,--output", "ENGINE", "The file to write", build_flags.output)->required();

  RunFlags run_flags;
  CLI::App& run_command = add_command(app, "run", "Run a model on tensors from .npy files", common);
  add_inputs(run_command, "An input; give a name again for another run", run_flags.inputs);
  add_path(run_command, "--output-dir", "DIR", "Where to write 0.npy, 1.npy, ...", run_flags.output_dir)->required();

  BenchFlags bench_flags;
  CLI::App& bench_command = add_command(app, "bench", "Time one run, with the inputs already on the device", common);
  add_flags(bench_command, bench_flags);

  DetectFlags detect_flags;
  CLI::App& detect_command = add_command(app, "detect", "Find objects in pictures", common);
  add_flags(detect_command, detect_flags);

  const CLI::App& inspect_command = add_command(app, "inspect", "Describe a model or an engine", common);

  try {
    app.parse(arguments_for_cli11(argc, argv));
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command (build, run, bench, detect or inspect)");
  } catch (const CLI::Success& request) {
    std::ostringstream text;  // The help or the version.
    app.exit(request, text);
    print(text.str());
    return kDone;
  } catch (const CLI::ParseError& error) {
    const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name() + " ";
    print_error(fmt::format("{}\nFor the usage, run: planish {}--help", error.what(), command));
    return kBadUsage;
  }
  if (build_command.parsed()) return build(common, build_flags);
  if (run_command.parsed()) return run(common, run_flags);
  if (bench_command.parsed()) return bench(common, bench_flags);
  if (detect_command.parsed()) return detect(common, std::move(detect_flags));
  PLANISH_ASSERT(inspect_command.parsed());
  return inspect(common);
}

}  // namespace planish::cli
