#include "import/onnx/writer.h"

#include <protozero/pbf_writer.hpp>

#include "import/onnx/schema.h"

namespace planish::onnx {
namespace {

// protozero drops a nested message that stays empty, so those that may be are added as bytes.
using Message = protozero::pbf_writer;

void write_entry(Message entry, const std::string& key, const std::string& value) {
  entry.add_string(schema::Entry::kKey, key);
  entry.add_string(schema::Entry::kValue, value);
}

std::string shape_message(const std::vector<Dimension>& shape) {
  std::string bytes;
  for (const Dimension& dimension : shape) {
    std::string axis;
    if (dimension.extent >= 0) {
      Message(axis).add_int64(schema::Dimension::kExtent, dimension.extent);
    } else if (!dimension.symbol.empty()) {
      Message(axis).add_string(schema::Dimension::kSymbol, dimension.symbol);
    }
    Message(bytes).add_message(schema::Shape::kDimension, axis + dimension.verbatim);
  }
  return bytes;
}

std::string value_message(const ValueInfo& info) {
  std::string bytes;
  std::string type;
  {
    Message outer(type);
    Message tensor(outer, schema::Type::kTensor);
    if (info.dtype) tensor.add_int32(schema::TensorType::kDataType, static_cast<int>(*info.dtype));
    if (info.shape) tensor.add_message(schema::TensorType::kShape, shape_message(*info.shape));
  }
  type += info.verbatim_type;
  Message(bytes).add_string(schema::ValueInfo::kName, info.name);
  if (!type.empty()) Message(bytes).add_message(schema::ValueInfo::kType, type);
  return bytes + info.verbatim;
}

class Writer {
 public:
  // What is appended to `bytes` belongs to the innermost message that is open.
  Writer(std::string& bytes, const PlaceTensor& place) : bytes_(bytes), place_(place) {}

  void write_graph(Message message, const Graph& graph) {
    using F = schema::Graph;
    for (const Node& node : graph.nodes) write_node({message, F::kNode}, node);
    message.add_string(F::kName, graph.name.empty() ? "graph" : graph.name);
    for (const auto& [name, constant] : graph.initializers) {
      Message tensor(message, F::kInitializer);
      write_tensor(tensor, name, constant);
      if (graph.verbatim_initializers.contains(name)) bytes_ += graph.verbatim_initializers.at(name);
    }
    for (const ValueInfo& input : graph.inputs) message.add_message(F::kInput, value_message(input));
    for (const ValueInfo& input : graph.overridable) message.add_message(F::kInput, value_message(input));
    for (const ValueInfo& output : graph.outputs) message.add_message(F::kOutput, value_message(output));
    for (const ValueInfo& value : graph.values) message.add_message(F::kValue, value_message(value));
    bytes_ += graph.verbatim;
  }

 private:
  void write_node(Message message, const Node& node) {
    using F = schema::Node;
    for (const std::string& name : node.inputs) message.add_string(F::kInput, name);
    for (const std::string& name : node.outputs) message.add_string(F::kOutput, name);
    if (!node.unnamed) message.add_string(F::kName, node.name);
    message.add_string(F::kOpType, node.op_type);
    for (const auto& [name, value] : node.attributes) write_attribute({message, F::kAttribute}, name, value);
    if (!node.domain.empty()) message.add_string(F::kDomain, node.domain);
    bytes_ += node.verbatim;
  }

  void write_attribute(Message message, const std::string& name, const Attribute& value) {
    using F = schema::Attribute;
    const auto typed = [&](uint32_t field) {
      message.add_uint32(F::kType, field - F::kTypeToField);
      return field;
    };
    message.add_string(F::kName, name);
    if (const auto* integer = std::get_if<int64_t>(&value)) {
      message.add_int64(typed(F::kInt), *integer);
    } else if (const auto* real = std::get_if<float>(&value)) {
      message.add_float(typed(F::kFloat), *real);
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      message.add_string(typed(F::kString), *text);
    } else if (const auto* constant = std::get_if<Constant>(&value)) {
      Message tensor(message, typed(F::kTensor));
      write_tensor(tensor, "", *constant);
    } else if (const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&value)) {
      write_graph({message, typed(F::kGraph)}, **graph);
    } else if (const auto* integers = std::get_if<std::vector<int64_t>>(&value)) {
      message.add_packed_int64(typed(F::kInts), integers->begin(), integers->end());
    } else if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
      message.add_packed_float(typed(F::kFloats), reals->begin(), reals->end());
    } else {
      typed(F::kStrings);
      for (const std::string& item : std::get<std::vector<std::string>>(value)) message.add_string(F::kStrings, item);
    }
  }

  void write_tensor(Message& message, const std::string& name, const Constant& constant) {
    using F = schema::Tensor;
    const TensorType& type = constant.type();
    for (const int64_t extent : type.shape) message.add_int64(F::kDims, extent);
    message.add_int32(F::kDataType, static_cast<int>(type.dtype));
    if (!name.empty()) message.add_string(F::kName, name);
    if (const std::optional<ExternalPlace> place = place_ ? place_(constant) : std::nullopt) {
      write_entry({message, F::kExternalData}, "location", place->location);
      write_entry({message, F::kExternalData}, "offset", std::to_string(place->offset));
      write_entry({message, F::kExternalData}, "length", std::to_string(type.bytes()));
      message.add_bool(F::kIsExternal, true);
      return;
    }
    inline_bytes_ += type.bytes();
    if (inline_bytes_ > std::numeric_limits<int32_t>::max())
      fail("the weights take more than the 2 GiB that one ONNX file can hold: store them as external data");
    message.add_bytes(F::kRawData, reinterpret_cast<const char*>(constant.tensor().data()), type.bytes());
  }

  std::string& bytes_;
  const PlaceTensor& place_;
  int64_t inline_bytes_ = 0;
};

}  // namespace

std::string write_model(const Model& model, const PlaceTensor& place) {
  using F = schema::Model;
  std::string bytes;
  Message message(bytes);
  // Before version 4, every initializer had to be listed as an input too.
  message.add_int64(F::kIrVersion, std::max<int64_t>(model.ir_version, 4));
  message.add_string(F::kProducer, model.producer);
  message.add_string(F::kProducerVersion, model.producer_version);
  Writer(bytes, place).write_graph({message, F::kGraph}, model.graph);
  for (const auto& [domain, version] : model.opsets) {
    Message opset(message, F::kOpset);
    opset.add_string(schema::Opset::kDomain, domain);
    opset.add_int64(schema::Opset::kVersion, version);
  }
  for (const auto& [key, value] : model.metadata) write_entry({message, F::kMetadata}, key, value);
  bytes += model.verbatim;
  return bytes;
}

}  // namespace planish::onnx
