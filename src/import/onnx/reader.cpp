#include "import/onnx/reader.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "import/onnx/fields.h"
#include "import/onnx/foreign_files.h"
#include "import/onnx/graph_error.h"
#include "import/onnx/limits.h"
#include "import/onnx/tensor_reader.h"

namespace planish::onnx {
namespace {

using Attributes = decltype(Node::attributes);

struct Function {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string_view> nodes;  // Parsed anew for each call.
  std::vector<std::string_view> defaults;
};

// Where a message is being read. Inside a function, names and attributes are those of one call.
struct Scope {
  int depth = 0;
  const Node* call = nullptr;
  std::string prefix;
  std::unordered_map<std::string, std::string> arguments;

  std::string tensor(std::string_view name) const {
    if (!call || name.empty()) return std::string(name);
    const auto argument = arguments.find(std::string(name));
    return argument != arguments.end() ? argument->second : prefix + std::string(name);
  }
};

std::string canonical_domain(std::string_view domain) { return std::string(domain == "ai.onnx" ? "" : domain); }

std::string function_key(std::string_view domain, std::string_view name, std::string_view overload) {
  return fmt::format("{}:{}:{}", domain, name, overload);
}

std::pair<std::string, int64_t> read_opset(std::string_view message) {
  std::pair<std::string, int64_t> opset;
  for (Fields field(message); field.next();) {
    if (field.number() == schema::Opset::kDomain) opset.first = canonical_domain(field.bytes());
    if (field.number() == schema::Opset::kVersion) opset.second = field.integer();
  }
  return opset;
}

std::vector<Dimension> read_shape(std::string_view message, bool editing) {
  std::vector<Dimension> shape;
  for (Fields axis(message); axis.next();) {
    if (axis.number() != schema::Shape::kDimension) continue;
    Dimension& dimension = shape.emplace_back();
    for (Fields field(axis.bytes()); field.next();) {
      if (field.number() == schema::Dimension::kExtent) dimension.extent = std::max<int64_t>(field.integer(), -1);
      if (field.number() == schema::Dimension::kSymbol) dimension.symbol = field.bytes();
      if (editing && field.number() > schema::Dimension::kSymbol) dimension.verbatim += field.whole();
    }
  }
  return shape;
}

ValueInfo read_value_info(std::string_view message, const Scope& scope, bool needs_type, bool editing) {
  ValueInfo info;
  std::optional<int64_t> code;
  std::string_view whole_type;
  for (Fields field(message); field.next();) {
    if (field.number() == schema::ValueInfo::kName) info.name = scope.tensor(field.bytes());
    if (editing && field.number() > schema::ValueInfo::kType) info.verbatim += field.whole();
    if (field.number() != schema::ValueInfo::kType) continue;
    for (Fields type(whole_type = field.bytes()); type.next();) {
      if (editing && type.number() != schema::Type::kTensor) info.verbatim_type += type.whole();
      if (type.number() != schema::Type::kTensor) continue;
      for (Fields tensor(type.bytes()); tensor.next();) {
        if (tensor.number() == schema::TensorType::kDataType) code = tensor.integer();
        if (tensor.number() == schema::TensorType::kShape) info.shape = read_shape(tensor.bytes(), editing);
      }
    }
  }
  try {
    if (needs_type && !code) fail("it is not declared as a tensor. Sequences and optionals work only inside a model");
    if (code) info.dtype = needs_type ? require_dtype(*code) : dtype_from_code(*code);
  } catch (const Error& error) {
    throw LackingType(fmt::format("input \"{}\": {}", info.name, error.what()), info.name);
  }
  if (needs_type && info.shape && info.shape->size() > kMaxRank)
    fail("input \"{}\" has {} axes, and the limit is {}", info.name, info.shape->size(), kMaxRank);
  if (editing && !info.dtype && code.value_or(0) != 0) {
    info.verbatim_type = whole_type;
    info.shape.reset();
  }
  return info;
}

Verbatim notes_of_tensor(std::string_view message) {
  Verbatim notes;
  for (Fields field(message); field.next();)
    if (field.number() == schema::Tensor::kDoc || field.number() == schema::Tensor::kMetadata) notes += field.whole();
  return notes;
}

// Whether an Attribute can hold it, and be written back as the same kind.
bool is_plain_attribute(std::string_view message) {
  using F = schema::Attribute;
  for (Fields field(message); field.next();) {
    if (field.number() != F::kType) continue;
    const int64_t holder = static_cast<uint8_t>(field.integer()) + F::kTypeToField;
    if (holder == F::kGraphs) fail("a node has a list of graphs as an attribute, which Planish cannot edit");
    return holder <= F::kStrings;
  }
  return true;
}

// With those of the graphs inside it, each as often as it is used.
int64_t nodes_in(const Graph& graph) {
  int64_t count = std::ssize(graph.nodes);
  for (const Node& node : graph.nodes)
    for (const Graph* inner : subgraphs_of(node)) count += 1 + nodes_in(*inner);
  return count;
}

// What a copy takes in memory. Tensors and graphs are shared.
template <class T>
int64_t bytes_of(const T& value) {
  int64_t bytes = sizeof value;
  if constexpr (requires { value.begin(); })
    for (const auto& item : value) bytes += bytes_of(item);
  return bytes;
}

int64_t bytes_of(const Node& node) {
  int64_t bytes = bytes_of(node.name) + bytes_of(node.op_type) + bytes_of(node.domain) + bytes_of(node.inputs) +
                  bytes_of(node.outputs);
  for (const auto& [name, attribute] : node.attributes)
    bytes += bytes_of(name) + std::visit([](const auto& value) { return bytes_of(value); }, attribute);
  return bytes;
}

class Reader {
 public:
  Reader(const Bytes& file, const ExternalData& external, bool editing)
      : file_(file), editing_(editing), tensors_(file, external) {}

  // Nothing if the message holds no graph.
  std::optional<Model> read() {
    using F = schema::Model;
    std::optional<std::string_view> graph;
    for (Fields field(file_.text()); field.next();) {
      switch (field.number()) {
        case F::kIrVersion: model_.ir_version = field.integer(); break;
        case F::kProducer: model_.producer = field.bytes(); break;
        case F::kProducerVersion: model_.producer_version = field.bytes(); break;
        case F::kGraph: graph = field.bytes(); break;
        case F::kOpset: model_.opsets.insert(read_opset(field.bytes())); break;
        case F::kMetadata: model_.metadata.insert(read_entry(field.bytes())); break;
        case F::kFunction: editing_ ? keep(field, model_.verbatim) : read_function(field.bytes()); break;
        default: keep(field, model_.verbatim);
      }
    }
    if (!graph) return std::nullopt;
    // Opsets follow the graph in the file, so one that ends cleanly after the graph lacks them.
    if (model_.opsets.empty() && model_.ir_version >= 3) fail("it names no opset: the file is cut short or damaged");
    model_.opsets.merge(function_opsets_);  // Where both name a domain, ONNX requires that its ops mean the same.
    model_.opsets.emplace("", 1);
    model_.graph = read_graph(*graph, {});
    if (model_.graph.outputs.empty()) fail("the graph has no outputs: export the model again");
    return std::move(model_);
  }

 private:
  void keep(Fields& field, Verbatim& kept) const {
    if (editing_) kept += field.whole();
  }

  void read_function(std::string_view message) {
    using F = schema::Function;
    Function function;
    std::string_view domain;
    std::string_view name;
    std::string_view overload;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case F::kName: name = field.bytes(); break;
        case F::kDomain: domain = field.bytes(); break;
        case F::kOverload: overload = field.bytes(); break;
        case F::kInput: function.inputs.emplace_back(field.bytes()); break;
        case F::kOutput: function.outputs.emplace_back(field.bytes()); break;
        case F::kNode: function.nodes.push_back(field.bytes()); break;
        case F::kDefault: function.defaults.push_back(field.bytes()); break;
        case F::kOpset: function_opsets_.insert(read_opset(field.bytes())); break;
        default: break;
      }
    }
    functions_[function_key(canonical_domain(domain), name, overload)] = std::move(function);
  }

  static Scope inside(Scope scope) {
    if (++scope.depth > kMaxNesting) fail("its subgraphs and functions are nested more than {} deep", kMaxNesting);
    return scope;
  }

  Graph read_graph(std::string_view message, const Scope& scope) {
    using F = schema::Graph;
    Graph graph;
    std::vector<std::string_view> inputs;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case F::kName: graph.name = field.bytes(); break;
        case F::kNode: read_node(field.bytes(), scope, graph); break;
        case F::kInput: inputs.push_back(field.bytes()); break;
        case F::kOutput: graph.outputs.push_back(read_value_info(field.bytes(), scope, false, editing_)); break;
        case F::kValue:
          if (editing_) graph.values.push_back(read_value_info(field.bytes(), scope, false, true));
          break;
        case F::kInitializer: add_or_stand_in(graph, [&] { read_initializer(field.bytes(), graph); }); break;
        case F::kSparseInitializer: graph.initializers.push_back(tensors_.sparse(field.bytes())); break;
        default: keep(field, graph.verbatim);
      }
    }
    std::unordered_set<std::string_view> initialized;
    for (NamedConstant& initializer : graph.initializers) {
      initializer.first = scope.tensor(initializer.first);
      initialized.insert(initializer.first);
    }
    const bool is_main = scope.depth == 0;
    for (const std::string_view input : inputs) {
      ValueInfo info = read_value_info(input, scope, false, editing_);
      if (is_main && lacking_.contains(info.name)) continue;
      if (!initialized.contains(info.name))
        add_or_stand_in(graph, [&] { graph.inputs.push_back(read_value_info(input, scope, is_main, editing_)); });
      else if (editing_)
        graph.overridable.push_back(std::move(info));
    }
    sort_nodes(graph, is_main);
    if (is_main && !problems_.empty()) refuse_types(std::move(graph));
    return graph;
  }

  // A tensor of a type that Planish lacks becomes an input of no type, so that the graph can still be drawn.
  void add_or_stand_in(Graph& graph, const std::function<void()>& add) {
    try {
      add();
    } catch (const LackingType& error) {
      problems_.emplace_back(error.what());
      lacking_.insert(graph.inputs.emplace_back(ValueInfo{error.tensor}).name);
    }
  }

  [[noreturn]] void refuse_types(Graph graph) const {
    GraphError error(problems_[0]);
    const auto lacks = [&](const std::string& name) { return lacking_.contains(name); };
    for (int i = 0; i < std::ssize(graph.nodes); ++i)
      if (std::ranges::any_of(graph.nodes[i].inputs, lacks) || std::ranges::any_of(graph.nodes[i].outputs, lacks))
        error.nodes.push_back(i);
    error.graph = std::make_shared<const Graph>(std::move(graph));
    throw std::move(error);
  }

  void read_initializer(std::string_view message, Graph& graph) {
    const std::string& name = graph.initializers.emplace_back(tensors_.dense(message)).first;
    if (!editing_) return;
    if (Verbatim notes = notes_of_tensor(message); !notes.empty()) graph.verbatim_initializers[name] = std::move(notes);
  }

  void count_nodes(int64_t more) {
    node_count_ += more;
    if (node_count_ > work_limits.nodes) fail("it has more than {} nodes, which is the limit", work_limits.nodes);
  }

  void count_function_bytes(int64_t more) {
    function_bytes_ += more;
    if (function_bytes_ > work_limits.function_bytes)
      fail("its functions expand to more than {} bytes, which is the limit", work_limits.function_bytes);
  }

  // Adds the node to `graph`, or the body of the function that it calls.
  void read_node(std::string_view message, const Scope& scope, Graph& graph) {
    using F = schema::Node;
    count_nodes(1);
    Node node;
    std::string_view overload;
    const size_t problems = problems_.size();
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case F::kName: node.name = field.bytes(); break;
        case F::kOpType: node.op_type = field.bytes(); break;
        case F::kDomain: node.domain = canonical_domain(field.bytes()); break;
        case F::kOverload:
          overload = field.bytes();
          keep(field, node.verbatim);
          break;
        case F::kInput: node.inputs.push_back(scope.tensor(field.bytes())); break;
        case F::kOutput: node.outputs.push_back(scope.tensor(field.bytes())); break;
        case F::kAttribute:
          if (const std::string_view attribute = field.bytes(); !editing_ || is_plain_attribute(attribute))
            read_attribute(attribute, scope, node.attributes);
          else
            keep(field, node.verbatim);
          break;
        default: keep(field, node.verbatim);
      }
    }
    if (problems_.size() > problems && !node.outputs.empty()) lacking_.insert(node.outputs[0]);
    if (node.name.empty()) {
      node.unnamed = editing_;
      node.name = node.outputs.empty() ? node.op_type : node.op_type + "_" + node.outputs[0];
    } else if (scope.call) {
      node.name = scope.call->name + "/" + node.name;
    }
    if (scope.call) count_function_bytes(bytes_of(node));
    const auto function = functions_.find(function_key(node.domain, node.op_type, overload));
    if (function == functions_.end()) return graph.nodes.push_back(std::move(node));
    expand(function->second, std::move(node), scope.depth, graph);
  }

  void expand(const Function& function, Node call, int depth, Graph& graph) {
    if (call.inputs.size() > function.inputs.size() || call.outputs.size() > function.outputs.size())
      fail("node \"{}\" has more inputs or outputs than the function {} that it calls", call.name, call.op_type);
    count_function_bytes(bytes_of(function.inputs) + bytes_of(function.defaults));
    Scope scope = inside({.depth = depth, .prefix = fmt::format("{}#{}/", call.op_type, node_count_)});
    for (const std::string_view attribute : function.defaults) read_attribute(attribute, scope, call.attributes);
    scope.call = &call;
    call.inputs.resize(function.inputs.size());
    for (size_t i = 0; i < call.inputs.size(); ++i) scope.arguments[function.inputs[i]] = call.inputs[i];
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i].empty() || scope.arguments.emplace(function.outputs[i], call.outputs[i]).second) continue;
      graph.nodes.push_back({call.name, "Identity", "", {scope.tensor(function.outputs[i])}, {call.outputs[i]}});
    }
    for (const std::string_view node : function.nodes) read_node(node, scope, graph);
  }

  std::optional<Attribute> read_constant(std::string_view message) {
    try {
      return tensors_.dense(message).second;
    } catch (const LackingType& error) {
      problems_.emplace_back(error.what());
      return std::nullopt;
    }
  }

  // Keeps an attribute of the same name that is there already. Kinds that no supported op takes are dropped.
  void read_attribute(std::string_view message, const Scope& scope, Attributes& attributes) {
    using F = schema::Attribute;
    std::string name;
    std::string_view reference;
    int64_t holder = 0;  // The field with the value. Old files give no type, and an empty list has no field.
    std::optional<Attribute> single;
    std::vector<int64_t> integers;
    std::string floats;
    std::vector<std::string> strings;
    for (Fields field(message); field.next();) {
      if (holder == 0 && field.number() >= F::kFloat && field.number() <= F::kStrings) holder = field.number();
      switch (field.number()) {
        case F::kName: name = field.bytes(); break;
        case F::kType: holder = static_cast<uint8_t>(field.integer()) + F::kTypeToField; break;
        case F::kReference: reference = field.bytes(); break;
        case F::kFloat: single = field.real(); break;
        case F::kInt: single = field.integer(); break;
        case F::kString: single = std::string(field.bytes()); break;
        case F::kTensor: single = read_constant(field.bytes()); break;
        case F::kSparseTensor: single = tensors_.sparse(field.bytes()).second; break;
        case F::kGraph: single = std::make_shared<const Graph>(read_graph(field.bytes(), inside(scope))); break;
        case F::kFloats: floats += field.fixed_width(sizeof(float)); break;
        case F::kInts: field.append_integers(integers); break;
        case F::kStrings: strings.emplace_back(field.bytes()); break;
        default: break;
      }
    }
    if (scope.call && !reference.empty()) {
      const auto given = scope.call->attributes.find(reference);
      if (given == scope.call->attributes.end()) return;
      if (const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&given->second))
        count_nodes(1 + nodes_in(**graph));
      attributes.emplace(name, given->second);
      return;
    }
    switch (holder) {
      // A proto3 writer leaves out a value of zero.
      case F::kFloat: single = single.value_or(0.0F); break;
      case F::kInt: single = single.value_or(int64_t{0}); break;
      case F::kString: single = single.value_or(std::string()); break;
      case F::kInts: single = std::move(integers); break;
      case F::kStrings: single = std::move(strings); break;
      case F::kFloats: {
        std::vector<float> values(floats.size() / sizeof(float));
        floats.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(float));
        single = std::move(values);
        break;
      }
      default: break;
    }
    if (single) attributes.emplace(name, *std::move(single));
  }

  const Bytes& file_;
  const bool editing_;
  TensorReader tensors_;
  Model model_;
  std::unordered_map<std::string, Function> functions_;
  decltype(Model::opsets) function_opsets_;
  int64_t node_count_ = 0;
  int64_t function_bytes_ = 0;
  std::vector<std::string> problems_;        // With types that Planish lacks.
  std::unordered_set<std::string> lacking_;  // Those tensors, and the results of nodes that hold one.
};

Model read(const Bytes& bytes, const std::string& name, const ExternalData& external, bool editing) {
  std::string problem = "is not an ONNX model or a Planish engine";
  const bool starts_as_onnx = bytes.text().starts_with('\x08');  // With its IR version.
  try {
    if (std::optional<Model> model = Reader(bytes, external, editing).read()) return *std::move(model);
    if (starts_as_onnx) problem = "holds no graph: it is cut short, or is not an ONNX model";
  } catch (const protozero::end_of_buffer_exception&) {
    if (starts_as_onnx)
      problem = fmt::format(
          "is truncated or damaged: it ends inside a field, after {} bytes. Download or copy it again", bytes.size());
  } catch (const protozero::exception&) {
    if (starts_as_onnx) problem = "is damaged, or is not an ONNX model: download or export it again";
  } catch (const Error& error) {
    fail_reworded(error, fmt::format("{}: {}", name, error.what()));
  }
  fail("{} {}", name, describe_foreign_file(bytes.text(), name).value_or(problem));
}

}  // namespace

Model read_model(const std::string& path) { return read_model(map_model_file(path), path, files_beside(path)); }

Model read_model(const Bytes& bytes, const std::string& name, const ExternalData& external) {
  return read(bytes, name, external, false);
}

Model read_for_editing(const Bytes& bytes, const std::string& name, const ExternalData& external) {
  return read(bytes, name, external, true);
}

}  // namespace planish::onnx
