// planish run: from .npy files to .npy files.
#include "base/npy.h"
#include "engine/input_shapes.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/folder.h"
#include "planish/inputs.h"
#include "planish/json.h"
#include "planish/text.h"
#include "planish/timing.h"

namespace planish::cli {
namespace {

using InputSet = std::vector<Tensor>;  // In declared order.

// Set k takes each input's k-th file. An input that is given once is in every set.
std::vector<InputSet> load_sets(const onnx::Model& model, std::span<const std::string> arguments) {
  const std::vector<std::vector<Tensor>> given = load_inputs(model, arguments);
  size_t count = 1;
  std::string missing;
  for (size_t i = 0; i < given.size(); ++i) {
    const onnx::ValueInfo& input = model.graph.inputs[i];
    count = std::max(count, given[i].size());
    if (given[i].empty()) missing += fmt::format("\n  \"{}\" {}", input.name, declared_type(input));
  }
  if (!missing.empty()) fail("these inputs are missing; give each with --input NAME=FILE.npy:{}", missing);

  std::vector<InputSet> sets(count);
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].size() != 1 && given[i].size() != count)
      fail("input \"{}\" is given {} times and another {} times. Give each once, or once for every run",
           model.graph.inputs[i].name, given[i].size(), count);
    for (size_t k = 0; k < count; ++k) sets[k].push_back(given[i][k % given[i].size()]);
  }
  return sets;
}

// So that a wrong input is refused before the long work.
std::vector<InputSet> load_checked_sets(const Blueprint& blueprint, std::span<const std::string> arguments) {
  const std::vector<InputShapes> profiles = InputShapes::of_profiles(*blueprint.model, blueprint.options);
  try {
    std::vector<InputSet> sets = load_sets(*blueprint.model, arguments);
    for (const InputSet& set : sets) {
      std::vector<TensorType> types;
      for (const Tensor& tensor : set) types.push_back(tensor.type());
      check_against(profiles, types);
    }
    return sets;
  } catch (const Error&) {
    // If the model has a fault that no input could mend, that is the one to report.
    if (!profiles[0].dynamic()) profiles[0].first_stage(profiles[0].samples()[0]);
    throw;
  }
}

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
