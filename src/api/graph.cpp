// The C API's graphs.
#include "planish/graph.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "api/calls.h"
#include "base/log.h"
#include "edit/facts.h"
#include "flags/edit_flags.h"
#include "import/onnx/writer.h"

using namespace planish;
using namespace planish::api;

struct PlanishGraph {
  edit::Document document;
  std::string description;
};

namespace {

using Json = nlohmann::json;

struct Options {
  cli::CommonFlags common;
  cli::SaveFlags save;

  explicit Options(const char* const* options, cli::Grammar grammar = {}) {
    cli::add_common_flags(grammar, common);
    save.add_to(grammar);
    take_options(options, grammar);
  }
  edit::Checking checking() const { return save.checking(common); }
};

// JSON has no infinity.
Json json_of(double real) { return std::isfinite(real) ? Json(real) : Json{{"real", fmt::format("{}", real)}}; }

template <class Real>
Json list_of(const std::vector<Real>& reals) {
  Json list = Json::array();
  for (const double real : reals) list.push_back(json_of(real));
  return list;
}

Json describe(const onnx::Attribute& attribute) {
  const auto convert = []<class T>(const T& value) -> Json {
    if constexpr (std::is_same_v<T, Constant>) {
      const Tensor tensor = value.tensor();
      return {{"dtype", name_of(tensor.dtype())},
              {"shape", tensor.shape()},
              {"values", is_float(tensor.dtype()) ? list_of(tensor.doubles()) : Json(tensor.integers())}};
    } else if constexpr (std::is_same_v<T, std::shared_ptr<const onnx::Graph>>) {
      return {{"captures", value->captures}};
    } else if constexpr (std::is_same_v<T, float>) {
      return json_of(value);
    } else if constexpr (std::is_same_v<T, std::vector<float>>) {
      return list_of(value);
    } else {
      return value;
    }
  };
  return std::visit(convert, attribute);
}

Json describe(const onnx::ValueInfo& info, bool constant) {
  Json shape;
  if (info.shape) {
    shape = Json::array();
    for (const onnx::Dimension& axis : *info.shape)
      shape.push_back(axis.extent >= 0 ? Json(axis.extent) : axis.symbol.empty() ? Json() : Json(axis.symbol));
  }
  return {{"name", info.name},
          {"dtype", info.dtype ? Json(name_of(*info.dtype)) : Json()},
          {"shape", shape},
          {"constant", constant}};
}

std::string describe(const onnx::Model& model) {
  const onnx::Graph& graph = model.graph;
  const edit::Facts facts = edit::Facts::of_all(model);
  Json json = Json::object();
  for (const char* list : {"nodes", "tensors", "inputs", "outputs"}) json[list] = Json::array();
  for (const onnx::Node& node : graph.nodes) {
    Json attributes = Json::object();
    for (const auto& [name, value] : node.attributes) attributes[name] = describe(value);
    json["nodes"].push_back({{"name", node.name},
                             {"op", node.op_type},
                             {"domain", node.domain},
                             {"inputs", node.inputs},
                             {"outputs", node.outputs},
                             {"attributes", attributes}});
  }
  std::map<std::string, onnx::ValueInfo> declared;
  for (const auto* list : {&graph.inputs, &graph.outputs, &graph.values})
    for (const onnx::ValueInfo& info : *list) declared.emplace(info.name, info);
  for (const std::string& name : edit::tensors_of(graph)) {
    onnx::ValueInfo& info = declared.emplace(name, onnx::ValueInfo{name}).first->second;
    edit::declare(facts, info);
    json["tensors"].push_back(describe(info, facts[name].value.has_value()));
  }
  for (const onnx::ValueInfo& input : graph.inputs) json["inputs"].push_back(input.name);
  for (const onnx::ValueInfo& output : graph.outputs) json["outputs"].push_back(output.name);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Constant constant_named(const onnx::Model& model, const std::string& name) {
  for (const auto& weight : model.graph.initializers)
    if (weight.first == name) return weight.second;
  edit::require_name(name, edit::tensors_of(model.graph), "tensor");
  const std::optional<Constant> value = edit::Facts::of_all(model)[name].value;
  if (!value) fail("the tensor \"{}\" is not a constant", name);
  return *value;
}

}  // namespace

PlanishStatus planish_graph_open(const char* path, const char* weights, PlanishGraph** graph) {
  return create(graph,
                [&] { return new PlanishGraph{edit::Document::open(required(path, "path"), weights ? weights : "")}; });
}

PlanishStatus planish_graph_read(const void* data, size_t bytes, const char* path, PlanishGraph** graph) {
  return create(graph, [&] {
    const Bytes copy(std::string(static_cast<const char*>(bytes > 0 ? required(data, "data") : ""), bytes));
    return new PlanishGraph{edit::Document::read(copy, path ? path : "")};
  });
}

void planish_graph_destroy(PlanishGraph* graph) { delete graph; }

PlanishStatus planish_graph_describe(PlanishGraph* graph, const char** json) {
  return guarded([&] {
    std::string text = describe(required(graph, "graph")->document.model());
    graph->description = std::move(text);
    *required(json, "json") = graph->description.c_str();
  });
}

PlanishStatus planish_graph_copy_constant(const PlanishGraph* graph, const char* name, void* data, size_t bytes) {
  return guarded([&] {
    const Tensor value = constant_named(required(graph, "graph")->document.model(), required(name, "name")).tensor();
    copy_weight(name, value, data, bytes);
  });
}

PlanishStatus planish_graph_set_weight(PlanishGraph* graph, const char* name, const PlanishTensor* value) {
  return guarded([&] {
    const Constant weight = weight_from(required(name, "name"), *required(value, "value"));
    required(graph, "graph")->document.set_weight(name, weight);
  });
}

PlanishStatus planish_graph_edit(PlanishGraph* graph, const char* const* options) {
  return guarded([&] {
    cli::Grammar grammar;
    cli::EditFlags flags;
    flags.add_to(grammar);
    const Options given(options, grammar);
    required(graph, "graph")->document.apply(flags.edits(given.common), given.checking());
  });
}

PlanishStatus planish_graph_clean_up(PlanishGraph* graph) {
  return guarded([&] {
    if (const std::string problem = required(graph, "graph")->document.clean_up(); !problem.empty()) notice(problem);
  });
}

PlanishStatus planish_graph_simplify(PlanishGraph* graph, const char* const* options) {
  return guarded([&] {
    const Options given(options);
    required(graph, "graph")->document.simplify(cli::shapes_to_fix(given.common), given.checking());
  });
}

PlanishStatus planish_graph_save(PlanishGraph* graph, const char* path, const char* const* options) {
  return guarded([&] {
    const Options given(options);
    required(graph, "graph")->document.finish(given.checking());
    graph->document.save(required(path, "path"), given.save.external_data);
  });
}

PlanishStatus planish_graph_write(PlanishGraph* graph, const char* const* options, PlanishWrite write, void* user) {
  return guarded([&] {
    required(graph, "graph")->document.finish(Options(options).checking());
    const std::string file = onnx::write_model(graph->document.model());
    if (required(write, "write")(user, file.data(), file.size()) != 0) throw Cancelled();
  });
}
