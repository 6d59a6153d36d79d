#include "edit/document.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/log.h"
#include "base/math.h"
#include "edit/facts.h"
#include "edit/signatures.h"
#include "edit/simplify.h"
#include "edit/surgery.h"
#include "edit/trial.h"
#include "engine/model_file.h"
#include "import/onnx/lower.h"
#include "import/onnx/reader.h"
#include "import/onnx/registry.h"
#include "import/onnx/writer.h"

namespace planish::edit {
namespace {

constexpr int64_t kMostInlineBytes = (int64_t{1} << 31) - (1 << 27);  // Protobuf's limit, less room for the graph.
constexpr int64_t kLeastExternalBytes = 1024;                         // Shape inference cannot read external lists.
constexpr int64_t kExternalAlignment = 4096;                          // So that a weight can be mapped.

// As the process may move to another folder before it saves.
Names absolute(Names files) {
  std::erase(files, "");
  for (std::string& file : files) file = std::filesystem::absolute(file);
  return files;
}

ValueInfo type_with(const Shape& shape) {
  ValueInfo type;
  type.shape.emplace();
  for (const int64_t extent : shape) type.shape->push_back({extent});
  return type;
}

void convert_types(Model& model, const Edits& edits) {
  std::map<size_t, Edits::Conversion> by_input;  // The only input may be named in one flag and not in the next.
  for (const auto& [name, given] : edits.conversions) {
    Edits::Conversion& merged = by_input[input_named(model, name)];
    if (given.dtype) merged.dtype = given.dtype;
    if (!given.mean.empty()) merged.mean = given.mean;
    if (!given.scale.empty()) merged.scale = given.scale;
  }
  for (const auto& [index, given] : by_input)
    edit::convert_input(model, index,
                        {given.dtype.value_or(*model.graph.inputs[index].dtype), given.mean, given.scale});
  Names outputs;
  for (const ValueInfo& output : model.graph.outputs) outputs.push_back(output.name);
  for (const auto& [name, dtype] : edits.output_types) {
    if (!name.empty()) require_name(name, outputs, "output");
    for (size_t i = 0; i < outputs.size(); ++i)
      if (name.empty() || outputs[i] == name) onnx::convert_output(model, i, dtype);
  }
}

// The faults of single nodes, which show even in a model that cannot run as a whole. An op that Planish lacks may be
// another runtime's.
void require_no_new_faults(const Model& before, const Model& after, const Facts& facts) {
  const auto fault_of = [](const Facts& known, const Node& node) {
    const auto fault = known.faults().find(node.outputs.empty() ? "" : node.outputs[0]);
    return fault != known.faults().end() && onnx::is_supported(node) ? fault->second : type_fault(known, node);
  };
  std::optional<Facts> old;
  for (const Node& node : after.graph.nodes) {
    const std::string fault = fault_of(facts, node);
    if (fault.empty()) continue;
    if (!old) old = Facts::of_all(before);
    const auto same = std::ranges::find(before.graph.nodes, node.name, &Node::name);
    if (same == before.graph.nodes.end() || fault_of(*old, *same).empty()) fail("{}", fault);
  }
}

// What an edit made subgraphs forget.
void declare_inside(const Facts& facts, Graph& graph) {
  for (Node& node : graph.nodes) {
    change_subgraphs(node, [&](Graph& inner) {
      for (auto* list : {&inner.inputs, &inner.outputs})
        for (ValueInfo& info : *list)
          if (!info.shape && info.dtype) declare(facts, info);
      declare_inside(facts, inner);
    });
  }
}

// The standard wants a type and a rank, though some models have always done without the rank.
void require_declared(std::string_view side, const std::vector<ValueInfo>& now, const std::vector<ValueInfo>& before,
                      bool needs_rank) {
  const bool had_ranks = std::ranges::all_of(before, [](const ValueInfo& x) { return x.shape || !x.dtype; });
  for (const ValueInfo& info : now)
    if (info.verbatim_type.empty() && (!info.dtype || (!info.shape && needs_rank && had_ranks)))
      fail("the {0} of the {1} \"{2}\" is not known: give it, as in --declare '{2}:float32[batch,64]'",
           info.dtype ? "shape" : "type", side, info.name);
}

// The outputs at each sample of the input shapes.
std::vector<std::vector<Tensor>> run_samples(const Model& model, int threads) {
  Trial trial(model, threads);
  std::vector<std::vector<Tensor>> runs;
  for (const Types& types : trial.samples()) {
    try {
      runs.push_back(trial.run(Trial::inputs(types, 0)));
    } catch (const Error&) {
      if (runs.empty()) throw;  // The second is only a guess at what else the model takes.
    }
  }
  return runs;
}

// A declaration that a run contradicts is loosened, but a run fixes no extent.
void reconcile(ValueInfo& output, const Tensor& value) {
  output.dtype = value.dtype();
  if (!output.shape || output.shape->size() != value.rank()) output.shape.emplace(value.rank());
  for (int i = 0; i < value.rank(); ++i)
    if (int64_t& extent = (*output.shape)[i].extent; extent != value.shape()[i]) extent = -1;
}

// False if Planish lacks an op.
bool check_by_running(const Model& before, Model& after, int threads) {
  try {
    onnx::require_supported(*as_read(after));
  } catch (const Error&) {
    return false;
  }
  try {
    for (const std::vector<Tensor>& values : run_samples(after, threads))
      for (size_t i = 0; i < values.size(); ++i) reconcile(after.graph.outputs[i], values[i]);
  } catch (const Error& error) {
    try {
      run_samples(before, threads);
    } catch (const Error&) {
      notice(fmt::format("neither the model nor the result runs on made-up inputs: {}", error.what()));
      return true;
    }
    throw;
  }
  return true;
}

std::vector<Types> check_same(const Model& original, const Model& result, int threads) {
  std::optional<Trial> before;
  std::vector<Types> samples;
  std::vector<std::vector<Tensor>> expected;
  try {
    for (const Types& types : before.emplace(original, threads).samples()) {
      expected.push_back(before->run(Trial::inputs(types, 0)));
      samples.push_back(types);
    }
  } catch (const Error& error) {
    if (samples.empty()) {
      notice(fmt::format("the result is not checked, as Planish cannot run the model: {}", error.what()));
      return {};
    }
  }
  Trial after(result, threads);
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    require_agreement("Nothing was written; --no-check writes it all the same", [&](uint32_t seed) {
      const std::vector<Tensor> inputs = Trial::inputs(samples[sample], seed);
      const std::vector<Tensor> wanted = seed == 0 ? expected[sample] : before->run(inputs), found = after.run(inputs);
      for (size_t i = 0; i < found.size(); ++i)
        if (const std::string problem = difference(wanted[i], found[i], before->tolerance()); !problem.empty())
          return fmt::format("simplified, the output \"{}\" {}", result.graph.outputs[i].name, problem);
      return std::string();
    });
  }
  return samples;
}

int64_t weight_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const auto& initializer : graph.initializers) bytes += initializer.second.type().bytes();
  for (const Node& node : graph.nodes) {
    for (const auto& attribute : node.attributes)
      if (const auto* constant = std::get_if<Constant>(&attribute.second)) bytes += constant->type().bytes();
    for (const Graph* inner : subgraphs_of(node)) bytes += weight_bytes(*inner);
  }
  return bytes;
}

}  // namespace

Document Document::open(const std::string& path, const std::string& weights) {
  const Bytes bytes = onnx::map_model_file(path);
  if (kind_of_model_file(path) == ModelFile::kOnnxOrEngine && weights.empty() && !path.ends_with(".weights"))
    return read(bytes, path);
  Model model = *load_model_file(path, weights).model;
  return {std::move(model), absolute(files_of_model(path, weights))};
}

Document Document::read(const Bytes& bytes, const std::string& path) {
  const std::string name = path.empty() ? "the model in memory" : path;
  Names files = {path};
  if (Container::open(bytes, name)) return {*load_blueprint(bytes, name).model, absolute(files)};
  onnx::ExternalData external;
  if (!path.empty()) {
    external = [&, beside = onnx::files_beside(path)](const std::string& location) {
      const std::string file = std::filesystem::path(path).parent_path() / location;
      if (files.back() != file) files.push_back(file);
      return beside(location);
    };
  }
  Model model = onnx::read_for_editing(bytes, name, external);
  if (model.ir_version < 4) model.graph.overridable.clear();  // Then every weight had to be listed, and was fixed.
  // Functions are copied as they are, so one with external data would point into a file that the result lacks.
  if (model.verbatim.find("location") != std::string::npos) as_read(model);
  return {std::move(model), absolute(files)};
}

void Document::apply(const Edits& edits, const Checking& checking) {
  Model model = model_;
  for (const std::string& node : edits.removed) bypass(model, node);
  for (const auto& [node, op] : edits.new_ops) replace_op(model, node, op);
  for (const NodeText& node : edits.new_nodes) add_node(model, node);
  for (const auto& [name, type] : edits.types)
    declare_type(model, name.empty() ? model.graph.inputs[input_named(model, name)].name : name, type);
  if (!edits.cut_inputs.empty() || !edits.cut_outputs.empty()) {
    cut(model, edits.cut_inputs, edits.cut_outputs, checking.threads);
    for (const auto& [name, type] : edits.types)
      if (std::ranges::count(edits.cut_inputs, name) > 0) declare_type(model, name, type);
  }
  for (const auto& [name, shape] : edits.shapes)
    declare_type(model, model.graph.inputs[input_named(model, name)].name, type_with(shape));
  if (edits.dynamic_batch) make_batch_dynamic(model, checking.enabled, checking.threads);
  if (edits.nms) append_nms(model, *edits.nms, edits.efficient_nms);
  for (const std::string& name : edits.exposed) expose(model, name);
  convert_types(model, edits);
  if (!edits.renames.empty()) rename(model, edits.renames);
  put_in_order(model.graph);
  for (const NodeText& text : edits.new_nodes) note_if_new(text.node.outputs);
  model_ = std::move(model);
  edited_ = true;
}

void Document::set_weight(const std::string& name, const Constant& value) {
  note_if_new({name});
  edit::set_weight(model_, name, value);
  edited_ = true;
}

void Document::note_if_new(const Names& tensors) {
  if (std::ranges::find_first_of(tensors, tensors_of(model_.graph)) == tensors.end()) novelties_.push_back(tensors);
}

std::string Document::clean_up() {
  const Names all = tensors_of(model_.graph);
  const std::vector<Names> novelties = std::exchange(novelties_, {});
  remove_unused(model_.graph);
  const Names left = tensors_of(model_.graph);
  for (const Names& names : novelties) {
    if (std::ranges::count(all, names[0]) == 0 || std::ranges::find_first_of(names, left) != names.end()) continue;
    return fmt::format("nothing uses the new tensor \"{}\", and it replaces none{}", names[0], nearest(names[0], left));
  }
  return "";
}

std::vector<Types> Document::simplify(const std::map<std::string, Shape>& shapes, const Checking& checking) {
  finish(checking);
  Model original = model_;
  for (const auto& [name, shape] : shapes) {
    ValueInfo& input = original.graph.inputs[input_named(original, name)];
    const auto allows = [](const onnx::Dimension& axis, int64_t extent) {
      return axis.extent < 0 || axis.extent == extent;
    };
    if (input.shape && !std::ranges::equal(*input.shape, shape, allows))
      fail("input \"{}\" cannot be {}: --shape fixes only the axes that vary. `planish edit` changes the others",
           input.name, to_string(shape));
    input.shape = type_with(shape).shape;
  }
  if (!shapes.empty()) require_no_new_faults(model_, original, Facts::of_all(original));
  Model result = original;
  edit::simplify(result);
  std::vector<Types> samples = checking.enabled ? check_same(original, result, checking.threads) : std::vector<Types>();
  sound_ = model_ = std::move(result);
  return samples;
}

void Document::finish(const Checking& checking) {
  if (!edited_) return;
  Model model = model_;
  make_names_unique(model.graph);
  const Facts facts = Facts::of_all(model);
  declare_inside(facts, model.graph);
  for (auto* list : {&model.graph.outputs, &model.graph.values})
    for (ValueInfo& info : *list) declare(facts, info);
  std::erase_if(model.graph.values,
                [](const ValueInfo& x) { return !x.dtype && x.verbatim.empty() && x.verbatim_type.empty(); });
  try {
    if (checking.enabled) {
      const bool supported = check_by_running(sound_, model, checking.threads);
      require_no_new_faults(sound_, model, facts);
      if (!supported) notice("the result has operators that Planish lacks, so it was checked only as far as those");
    }
  } catch (const Error& error) {
    fail("the edit would break the model: {}", error.what());
  }
  require_declared("input", model.graph.inputs, sound_.graph.inputs, checking.enabled);
  require_declared("output", model.graph.outputs, sound_.graph.outputs, checking.enabled);
  model_ = std::move(model);
  if (!checking.enabled) return;
  sound_ = model_;
  edited_ = false;
}

void Document::require_writable(const std::string& path, bool external_data) const {
  planish::require_writable(path, files_);
  if (external_data) planish::require_writable(path + ".data", files_);
}

Names Document::save(const std::string& path, bool external_data) const {
  external_data |= weight_bytes(model_.graph) > kMostInlineBytes;
  require_writable(path, external_data);
  AtomicFile file(path);
  std::optional<AtomicFile> data;
  const std::string data_path = path + ".data";
  std::map<Digest, int64_t> offsets;
  int64_t size = 0;
  file.write(onnx::write_model(model_, [&](const Constant& weight) -> std::optional<onnx::ExternalPlace> {
    if (!external_data || weight.type().bytes() < kLeastExternalBytes) return std::nullopt;
    const auto [place, is_new] = offsets.emplace(weight.id(), round_up(size, kExternalAlignment));
    if (is_new) {
      if (!data) data.emplace(data_path);
      const Tensor tensor = weight.tensor();
      data->write(std::string(place->second - size, '\0'));
      data->write({tensor.data(), static_cast<size_t>(tensor.bytes())});
      size = place->second + tensor.bytes();
    }
    return onnx::ExternalPlace{std::filesystem::path(data_path).filename(), place->second};
  }));
  if (data) {
    // Should we be killed between the two, an older model must not be left to read these weights as its own.
    if (std::error_code ignored; std::filesystem::exists(data_path, ignored)) std::filesystem::remove(path, ignored);
    data->commit();
  }
  file.commit();
  return data ? Names{path, data_path} : Names{path};
}

}  // namespace planish::edit
