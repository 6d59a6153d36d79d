// planish simplify and planish edit: from a model to another ONNX file.
#include <filesystem>

#include "flags/edit_flags.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/json.h"
#include "planish/text.h"

namespace planish::cli {
namespace {

using Samples = std::vector<std::vector<TensorType>>;

struct WriteFlags {
  std::string output;
  SaveFlags save;
  EditFlags edit;

  void add_to(Grammar& grammar) {
    grammar.path("-o,--output", "OUT.onnx", "The file to write", output).required = true;
    save.add_to(grammar);
  }
};

// Opens MODEL, has `change` work on it, saves it and reports.
int rewrite(const CommonFlags& common, const WriteFlags& flags, const std::function<Samples(edit::Document&)>& change) {
  edit::Document document = edit::Document::open(common.model, common.weights);
  document.require_writable(flags.output, flags.save.external_data);
  const int64_t before = edit::count_nodes(document.model().graph);
  const Samples checked = change(document);
  const edit::Names files = document.save(flags.output, flags.save.external_data);
  const onnx::Graph& graph = document.model().graph;
  const int64_t after = edit::count_nodes(graph);

  std::vector<std::vector<std::string>> rows = {{"Nodes", fmt::format("{}, from {}", after, before)}};
  for (const auto* side : {&graph.inputs, &graph.outputs})
    for (const onnx::ValueInfo& info : *side)
      rows.push_back(
          {side == &graph.inputs ? "Input" : "Output", info.name + " " + (info.dtype ? declared_type(info) : "")});
  Json samples = Json::array();
  for (const std::vector<TensorType>& types : checked) {
    Json& shapes = samples.emplace_back(Json::object());
    std::string text;
    for (size_t i = 0; i < types.size(); ++i) {
      shapes[graph.inputs[i].name] = types[i].shape;
      text += (i > 0 ? ", " : "") + dimensions_text(types[i].shape);
    }
    rows.push_back({"Same at", text});
  }
  std::string written;
  for (const std::string& file : files)
    written += fmt::format("{} {} ({})", written.empty() ? "Wrote" : " and", file,
                           size_text(static_cast<int64_t>(std::filesystem::file_size(file))));
  if (common.json)
    print_json({{"files", files}, {"nodes_before", before}, {"nodes", after}, {"compared_at", samples}});
  else
    print(written + "\n" + table_text("<<", rows));
  return kDone;
}

}  // namespace

Action simplify_command(Grammar& grammar) {
  const auto flags = std::make_shared<WriteFlags>();
  flags->add_to(grammar);
  return [flags](const CommonFlags& common) {
    const Shapes shapes = shapes_to_fix(common);
    return rewrite(common, *flags,
                   [&](edit::Document& document) { return document.simplify(shapes, flags->save.checking(common)); });
  };
}

Action edit_command(Grammar& grammar) {
  const auto flags = std::make_shared<WriteFlags>();
  flags->add_to(grammar);
  flags->edit.add_to(grammar);
  return [flags](const CommonFlags& common) {
    const edit::Edits edits = flags->edit.edits(common);
    return rewrite(common, *flags, [&](edit::Document& document) {
      document.apply(edits, flags->save.checking(common));
      if (const std::string problem = document.clean_up(); !problem.empty()) fail("{}", problem);
      document.finish(flags->save.checking(common));
      return Samples();
    });
  };
}

}  // namespace planish::cli
