// planish run: from .npy files to .npy files.
#include "base/npy.h"
#include "flags/inputs.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/folder.h"
#include "planish/json.h"
#include "planish/text.h"
#include "planish/timing.h"

namespace planish::cli {
namespace {

// Runs one set, saves its outputs in `folder`, and reports on it.
void run_set(const Engine& engine, Context& context, const InputSet& inputs, const std::filesystem::path& folder,
             bool json, double load_seconds) {
  const int64_t compiled_before = engine.target().compilations();
  const Stopwatch stopwatch;
  const std::vector<Tensor> results = context.run(inputs);
  const double seconds = stopwatch.seconds();

  make_output_folder(folder);
  Json outputs = Json::array();
  std::vector<std::vector<std::string>> rows;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string file = folder / fmt::format("{}.npy", i);
    save_npy(results[i], file);
    const TensorInfo output{engine.interface().outputs[i].name, results[i].dtype(), results[i].shape()};
    outputs.emplace_back(tensors_json({&output, 1}).front())["file"] = file;
    rows.push_back({file, output.name, to_string(results[i].type())});
  }
  if (json)
    print_json({{"outputs", outputs},
                {"ms", milliseconds(seconds)},
                {"load_ms", milliseconds(load_seconds)},
                {"compilations", engine.target().compilations() - compiled_before},
                {"device", engine.report().device},
                {"precision", name_of(engine.report().precision)}});
  else
    print(fmt::format("Ran in {} on {}\n{}", duration_text(seconds), device_text(engine.report()),
                      table_text("<<<", rows)));
}

struct RunFlags {
  std::vector<std::string> inputs;  // NAME=FILE
  std::string output_dir;
};

int run(const CommonFlags& common, const RunFlags& flags) {
  const Stopwatch reading;
  OpenModel model = open_model(common);
  const double read_seconds = reading.seconds();
  const std::vector<InputSet> sets = load_checked_sets(model.blueprint, flags.inputs);
  for (size_t i = 0; i < sets.front().size(); ++i) tune_at(model, i, sets.front()[i].shape());
  const std::filesystem::path folder = flags.output_dir;
  make_output_folder(folder);

  const Engine engine(std::move(model.blueprint), model.runtime);
  Context context(engine);
  const double load_seconds = read_seconds + engine.report().seconds - engine.report().device_seconds;
  for (size_t k = 0; k < sets.size(); ++k)
    run_set(engine, context, sets[k], k == 0 ? folder : folder / std::to_string(k), common.json, load_seconds);
  return kDone;
}

}  // namespace

Action run_command(Grammar& grammar) {
  const auto flags = std::make_shared<RunFlags>();
  grammar.repeated("--input", "NAME=FILE.npy", "An input; give a name again for another run", flags->inputs);
  grammar.path("--output-dir", "DIR", "Where to write 0.npy, 1.npy, ...", flags->output_dir).required = true;
  return [flags](const CommonFlags& common) { return run(common, *flags); };
}

}  // namespace planish::cli
