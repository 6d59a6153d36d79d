// onnx2trt: converts a model to an engine, or to text.
#include <unistd.h>

#include "base/log.h"
#include "compat/model_text.h"
#include "compat/programs.h"
#include "import/onnx/lower.h"
#include "import/onnx/writer.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/text.h"

namespace planish::cli {
namespace {

// The exit status of a failure says how far it got.
enum Stage : uint8_t { kUsage = 255, kDataType = 254, kReading = 253, kParsing = 252, kBuilding = 251, kWriting = 250 };

constexpr std::string_view kHelp = R"(Builds a Planish engine, with the options of onnx-tensorrt's onnx2trt.

Usage: onnx2trt MODEL.onnx [OPTION...]
  -o FILE           Write the engine
  -d 32|16          Its precision (default: 32)
  -w BYTES          The most scratch memory that a tactic may use (default: 1 GiB)
  -l                List the engine's layers and their shapes
  -t FILE, -T FILE  Write the model as text, without or with its weights
  -m FILE           Write the model as ONNX
  -v, -q            More or fewer notices
  -V, -h            The version, and this help
  -b N, -O PASSES, -F, -p, -g   Have no effect, and give a notice
)";

struct Options {
  std::string model;
  std::map<int, std::string> files;  // By their option's letter.
  std::string bits = "32";
  int64_t workspace = 1 << 30;
  bool list = false;
  int verbosity = 0;
  std::vector<std::string> ignored;
  std::string answer;  // If set, all that there is to do is to print it.
};

Options parse(std::span<char*> arguments) {
  Options options;
  const int count = static_cast<int>(arguments.size());
  for (int letter = 0; (letter = getopt(count, arguments.data(), ":o:b:w:t:T:m:d:O:plgFvqVh")) != -1;) {
    switch (letter) {
      case 'o':
      case 't':
      case 'T':
      case 'm': options.files[letter] = optarg; break;
      case 'd': options.bits = optarg; break;
      case 'w':
        options.workspace = number_within(optarg, int64_t{0}, INT64_MAX).value_or(-1);
        if (options.workspace < 0) refuse("-w", optarg, "a number of bytes");
        break;
      case 'l': options.list = true; break;
      case 'v': ++options.verbosity; break;
      case 'q': --options.verbosity; break;
      case 'b': options.ignored.emplace_back("-b has no effect: the engine takes any batch that the model does"); break;
      case 'g': options.ignored.emplace_back("-g has no effect: Planish has no debug mode"); break;
      case 'O':
      case 'F':
        options.ignored.push_back(fmt::format("-{:c} has no effect: a build applies every pass", letter));
        break;
      case 'p': return {.answer = "Planish has no passes to choose from: a build applies them all.\n"};
      case 'V': return {.answer = "onnx2trt of Planish " PLANISH_VERSION "\n"};
      case 'h': return {.answer = std::string(kHelp)};
      case ':': throw UsageError(fmt::format("-{:c} needs a value", optopt));
      default: throw UsageError(fmt::format("there is no option -{:c}", optopt));
    }
  }
  if (optind != count - 1) throw UsageError("give exactly one model");
  options.model = arguments[optind];
  return options;
}

void list_layers(const BuildReport& report) {
  std::vector<std::vector<std::string>> rows;
  for (const LayerInfo& layer : report.layers) rows.push_back({layer.op, layer.shape, nodes_text(layer)});
  print(table_text("<<<", rows));
}

void convert(const Options& options, Stage& stage) {
  stage = kDataType;
  if (options.bits != "32" && options.bits != "16") refuse("-d", options.bits, "32 or 16");
  if (options.verbosity < 0) set_listener({.notice = [](std::string_view) {}});
  for (const std::string& text : options.ignored) notice(text);
  stage = kReading;
  Blueprint blueprint = load_model_file(options.model);
  stage = kWriting;
  for (const auto& file : options.files) require_writable(file.second, {.model = options.model});
  for (const auto& [letter, path] : options.files)
    if (letter != 'o')
      write_file(path,
                 letter == 'm' ? onnx::write_model(*blueprint.model) : model_text(*blueprint.model, letter == 'T'));
  stage = kParsing;
  onnx::require_supported(*blueprint.model);
  interface_at_opt(blueprint);
  const bool saving = options.files.contains('o');
  if (!saving && !options.list) return;

  stage = kBuilding;
  blueprint.options.workspace = options.workspace;
  if (options.bits == "16") blueprint.options.precision = Precision::kFp16;
  const Engine engine(std::move(blueprint), {.tune = saving});
  if (engine.target().traits().host_memory) notice("there is no NVIDIA GPU, or no driver for it: this is for the CPU");
  if (options.verbosity > 0) notice("built for " + device_text(engine.report()));
  if (options.list) list_layers(engine.report());
  stage = kWriting;
  if (saving) save_blueprint(engine.blueprint(), options.files.at('o'));
}

}  // namespace

int onnx2trt(std::span<char*> arguments) {
  Stage stage = kUsage;
  try {
    const Options options = parse(arguments);
    options.answer.empty() ? convert(options, stage) : print(options.answer);
    return kDone;
  } catch (const std::exception& error) {
    print_error(error.what() + std::string(stage == kUsage ? "\nFor the usage, run: onnx2trt -h" : ""));
    return stage;
  }
}

}  // namespace planish::cli
