// planish view: draws a model's graph, as a page, a picture or a file for Graphviz.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>

#include "base/log.h"
#include "base/text_file.h"
#include "flags/inputs.h"
#include "import/onnx/graph_error.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/json.h"
#include "planish/summary.h"
#include "planish/text.h"
#include "view/formats.h"
#include "view/program.h"
#include "view/sheets.h"

namespace planish::cli {
namespace {

namespace fs = std::filesystem;
using view::Drawing;
using Values = std::vector<std::optional<Tensor>>;

struct ViewFlags {
  std::string output;
  std::string format;
  std::vector<std::string> inputs;  // NAME=FILE
  bool profile = false;
};

// Of the sets of inputs, as `run` takes them: the first that fails, or else the last.
std::pair<Values, view::Trace> trace_inputs(const Blueprint& blueprint, std::span<const std::string> arguments) {
  const std::vector<std::vector<Tensor>> given = load_inputs(*blueprint.model, arguments);
  for (size_t set = 0;; ++set) {
    Values values;
    bool more = false;
    for (const std::vector<Tensor>& tensors : given) {
      values.push_back(tensors.empty() ? std::nullopt : std::optional(tensors[std::min(set, tensors.size() - 1)]));
      more = more || set + 1 < tensors.size();
    }
    view::Trace trace = view::trace_model(blueprint, values);
    if (!more || !trace.problem.empty()) return {std::move(values), std::move(trace)};
  }
}

// The drawing's first sheet is that of the model's nodes, which starts with the inputs and ends with the outputs.
void add_overview(Drawing& drawing, const onnx::Model& model, const view::Trace& trace) {
  view::Section about{"Model"}, inputs{"Inputs"}, outputs{"Outputs"}, notes{"Notes"};
  for (const std::vector<std::string>& row : model_rows(model)) about.rows.push_back({row[0], row[1]});
  for (int box = 0; box < drawing.sheets[0].end; ++box) {
    const view::Section& first = drawing.boxes[box].details.empty() ? notes : drawing.boxes[box].details[0];
    if (first.title == "input" || first.title == "output")
      (first.title == "input" ? inputs : outputs).rows.push_back({drawing.boxes[box].name, first.rows[0].value, box});
  }
  if (!std::ranges::all_of(trace.inputs, &onnx::InputSpec::fixed))
    notes.rows.push_back({"The inputs can have other shapes than these, which --shape chooses."});
  if (!trace.asker.empty())
    notes.rows.push_back(
        {fmt::format("From node \"{}\" on, shapes and branches depend on data. They are shown for one "
                     "run, on generated values unless --input gives them.",
                     trace.asker)});
  if (!trace.stopped.empty()) notes.rows.push_back({"That run did not reach the end: " + trace.stopped});
  drawing.overview = {about, inputs, outputs, notes};
}

void add_lists(Drawing& drawing, const onnx::Model& model) {
  view::Section ops{"Operators"}, metadata{"Metadata"};
  for (const auto& [op, count] : commonest_ops(model)) ops.rows.push_back({op, std::to_string(count)});
  for (const auto& [key, value] : model.metadata) metadata.rows.push_back({key, value});
  drawing.overview.insert(drawing.overview.end(), {ops, metadata});
}

std::vector<Context::LayerTime> time_layers(const Engine& engine, const view::Trace& trace, const Values& values) {
  try {
    const std::vector<Tensor> inputs = view::input_values(trace.input_types(), values);
    Context context(engine);
    context.set_inputs(inputs);
    return context.profile();
  } catch (const Error& error) {
    notice(fmt::format("cannot time the layers on these inputs; --input gives others: {}", error.what()));
    std::vector<Context::LayerTime> untimed;
    for (const LayerInfo& layer : engine.report().layers) untimed.push_back({layer, NAN});
    return untimed;
  }
}

void draw_model(Drawing& drawing, const CommonFlags& common, const ViewFlags& flags, Blueprint blueprint) {
  blueprint.model = std::make_shared<const onnx::Model>(view::with_unique_names(*blueprint.model));
  Blueprint shaped = blueprint;
  if (shaped.options.profiles.size() > 1 && !(common.profiles[0].opt.empty() && flags.inputs.empty()))
    shaped.options.profiles = {{.opt = blueprint.options.profiles[0].opt}};  // Those shapes may be another profile's.
  apply_flags(common, shaped);
  const onnx::Model& model = *shaped.model;
  const auto [values, trace] = trace_inputs(shaped, flags.inputs);
  drawing.problem = trace.problem;
  const auto boxes = view::add_nodes(drawing, model.graph, trace);
  add_overview(drawing, model, trace);

  if ((blueprint.is_engine || flags.profile) && trace.problem.empty()) {
    CommonFlags build_flags = common;
    if (blueprint.is_engine)  // Then --shape only says what to run.
      for (Profile& profile : build_flags.profiles) profile.opt.clear();
    OpenModel open = open_model(build_flags, std::move(blueprint));
    for (size_t i = 0; i < trace.inputs.size(); ++i) tune_at(open, i, trace.inputs[i].type.shape);
    const Engine engine(std::move(open.blueprint), open.runtime);
    const BuildReport report = engine.report_at(trace.input_types());
    drawing.overview.push_back({"Engine", {{"Target", device_text(report)}, {"Memory", memory_text(report)}}});
    view::add_engine_layers(drawing, model.graph, boxes, time_layers(engine, trace, values), report.precision);
  }
  add_lists(drawing, model);
}

// It needs no weights, unless it is to be timed.
void draw_darknet(Drawing& drawing, const CommonFlags& common, const ViewFlags& flags) {
  const std::string weights = common.weights.empty() ? darknet::weights_beside(common.model) : common.weights;
  darknet::Network network = darknet::read_network(common.model, weights);
  if (!network.problem.empty()) {
    if (network.layers.empty() && !network.faulty) fail("{}", network.problem);
    drawing.problem = network.problem;
  } else if (flags.profile) {
    return draw_model(drawing, common, flags, load_model_file(common.model, common.weights));
  } else {
    draw_model(drawing, common, flags, {std::make_shared<const onnx::Model>(std::move(network.model))});
  }
  view::add_darknet_layers(drawing, network);
}

Drawing draw(const CommonFlags& common, const ViewFlags& flags) {
  Drawing drawing{fs::path(common.model).filename()};
  try {
    if (kind_of_model_file(common.model) == ModelFile::kDarknet)
      draw_darknet(drawing, common, flags);
    else
      draw_model(drawing, common, flags, load_model_file(common.model, common.weights));
  } catch (const onnx::GraphError& error) {
    if (!error.graph) throw;
    drawing.problem = error.what();
    view::add_nodes(drawing, *error.graph, {}, error.nodes);
  }
  return drawing;
}

std::string format_of(const ViewFlags& flags) {
  if (!flags.format.empty()) return flags.format;
  const std::string extension = lower_case(fs::path(flags.output).extension().string());
  return extension == ".svg" ? "svg" : extension == ".dot" || extension == ".gv" ? "dot" : "html";
}

// It stays, as there is no telling when the browser has read it.
std::string temporary_page() {
  std::string folder = fs::temp_directory_path() / "planish-XXXXXX";
  if (!mkdtemp(folder.data())) fail("cannot make the folder {}: {}", folder, std::strerror(errno));
  return folder + "/model.html";
}

int view_model(const CommonFlags& common, const ViewFlags& flags) {
  const std::string format = format_of(flags);
  const bool to_browser = flags.output.empty() && format == "html";
  if (common.json && flags.output.empty() && !to_browser)
    throw UsageError("--json with --format dot or svg needs -o FILE");
  if (!flags.output.empty()) require_writable(flags.output, common);

  Drawing drawing = draw(common, flags);
  if (!drawing.problem.empty()) notice(drawing.problem);
  if (format != "html") drawing.keep_first_graph();
  const std::string text = (format == "html"  ? view::html_text
                            : format == "svg" ? view::svg_text
                                              : view::dot_text)(drawing);
  if (flags.output.empty() && !to_browser) {
    print(text);
    return kDone;
  }
  const std::string path = to_browser ? temporary_page() : flags.output;
  write_file(path, text);
  if (common.json)
    print_json(
        {{"file", path}, {"format", format}, {"problem", drawing.problem.empty() ? Json() : Json(drawing.problem)}});
  else
    print(fmt::format("Wrote {}\n", path));
  if (to_browser) view::run_program({"xdg-open", fs::absolute(path)}, "", "xdg-utils");
  return kDone;
}

}  // namespace

Action view_command(Grammar& grammar) {
  const auto flags = std::make_shared<ViewFlags>();
  grammar.path("-o,--output", "FILE", "The file to write (default: open the browser; print dot and svg)",
               flags->output);
  grammar.choice("--format", {"html", "svg", "dot"}, "By default as -o's extension says, else html", flags->format);
  grammar.repeated("--input", "NAME=FILE.npy", "Values for an input (default: generated)", flags->inputs);
  grammar.toggle("--profile", "Build the model, and show its layers and times as for an engine", flags->profile);
  return [flags](const CommonFlags& common) { return view_model(common, *flags); };
}

}  // namespace planish::cli
