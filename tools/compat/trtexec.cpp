// trtexec: builds or loads an engine, and times it.
#include <fmt/ranges.h>

#include <filesystem>

#include "compat/log.h"
#include "compat/programs.h"
#include "compat/trtexec_model.h"
#include "compat/trtexec_report.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/text.h"

namespace planish::cli {
namespace {

double mebibytes(uintmax_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

void report_engine(const TrtexecFlags& flags, const Engine& engine) {
  const BuildReport& report = engine.report();
  log_info("Selected Device: " + device_text(report));
  if (!flags.load_engine.empty())
    return log_info(fmt::format("Engine loaded in {:g} sec.\nLoaded engine with size: {:g} MiB", report.seconds,
                                mebibytes(std::filesystem::file_size(flags.load_engine))));
  log_info(fmt::format("Engine built in {:g} sec.", report.seconds));
  uintmax_t size = 0;
  if (flags.save_engine.empty()) {
    write_blueprint(engine.blueprint(), [&](std::span<const std::byte> bytes) { size += bytes.size(); });
  } else {
    save_blueprint(engine.blueprint(), flags.save_engine);
    size = std::filesystem::file_size(flags.save_engine);
  }
  log_info(fmt::format("Created engine with size: {:g} MiB", mebibytes(size)));
}

void build_and_run(const TrtexecFlags& flags) {
  log_info("This is Planish " PLANISH_VERSION ", in the place of TensorRT's trtexec");
  for (const std::string& warning : flags.ignored) log_warning(warning);
  OpenModel model = open_for_trtexec(flags);
  const CommonFlags source{.model = flags.load_engine.empty() ? flags.onnx : flags.load_engine};
  for (const std::string& path :
       {flags.save_engine, flags.export_times, flags.export_output, flags.export_profile, flags.export_layers})
    if (!path.empty()) require_writable(path, source);
  const Engine engine(std::move(model.blueprint), model.runtime);
  report_engine(flags, engine);
  report_layers(flags, engine.interface(), engine.report().layers);
  if (flags.skip_inference) return log_info("Skipped inference phase since --skipInference is added.");

  const std::vector<Tensor> inputs = inputs_for_trtexec(flags, engine);
  for (size_t i = 0; i < inputs.size(); ++i)
    log_info(fmt::format("Input binding for {} with dimensions {} is created.", engine.interface().inputs[i].name,
                         dimensions_text(inputs[i].shape())));
  report_trace(flags, trace_runs(engine, inputs, flags));
  Context context(engine);
  context.set_inputs(inputs);
  report_tensors(flags, engine.interface(), inputs, context);
  report_profile(flags, context);
}

}  // namespace

int trtexec(std::span<char*> arguments) {
  const auto announce = [&](std::string_view verdict) {
    print(fmt::format("&&&& {} TensorRT.trtexec [TensorRT v100900] [b0] # {}\n", verdict, fmt::join(arguments, " ")));
  };
  show_notices_and_progress([](std::string_view text) { log_warning(fmt::format("[TRT] {}", text)); });
  announce("RUNNING");
  try {
    const TrtexecFlags flags = parse_trtexec_flags(arguments.subspan(1));
    if (flags.help) {
      print(trtexec_help());
      return kDone;
    }
    build_and_run(flags);
    announce("PASSED");
    return kDone;
  } catch (const UsageError& error) {
    log_error(fmt::format("{}\nFor the usage, run: trtexec --help", error.what()));
  } catch (const std::bad_alloc&) {
    log_error("out of memory");
  } catch (const std::exception& error) {
    log_error(error.what());
  }
  announce("FAILED");
  return kBadInput;
}

}  // namespace planish::cli
