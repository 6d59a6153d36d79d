#include "compat/model_text.h"

namespace planish::cli {
namespace {

class TextWriter {
 public:
  explicit TextWriter(bool weights) : weights_(weights) {}

  std::string write(const onnx::Model& model) {
    field("ir_version", model.ir_version);
    field("producer_name", model.producer);
    field("graph", model.graph);
    for (const auto& opset : model.opsets)
      message("opset_import", [&] { field("domain", opset.first), field("version", opset.second); });
    for (const auto& entry : model.metadata)
      message("metadata_props", [&] { field("key", entry.first), field("value", entry.second); });
    return std::move(text_);
  }

 private:
  void line(std::string_view name, std::string_view rest) {
    text_.append(depth_, ' ').append(name).append(rest) += '\n';
  }

  void message(std::string_view name, const std::function<void()>& fields) {
    line(name, " {");
    depth_ += 2;
    fields();
    depth_ -= 2;
    line("}", "");
  }

  void field(std::string_view name, int64_t value) { line(name, fmt::format(": {}", value)); }
  void field(std::string_view name, float value) { line(name, fmt::format(": {}", value)); }

  void field(std::string_view name, std::string_view bytes) {
    std::string quoted = ": \"";
    for (const unsigned char byte : bytes) {
      if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\')
        quoted += static_cast<char>(byte);
      else
        for (const int letter : {+'\\', '0' + byte / 64, '0' + byte / 8 % 8, '0' + byte % 8})
          quoted += static_cast<char>(letter);
    }
    line(name, quoted + '"');
  }

  template <class T>
  void field(std::string_view name, const std::vector<T>& values) {
    for (const T& value : values) field(name, value);
  }

  void field(std::string_view name, const Constant& constant, std::string_view own_name = "") {
    message(name, [&] {
      field("name", own_name);
      field("dims", constant.type().shape);
      field("data_type", static_cast<int64_t>(constant.type().dtype));
      if (!weights_ && constant.type().count() > Constant::kEagerElements) return;
      const Tensor tensor = constant.tensor();
      field("raw_data", std::string_view(reinterpret_cast<const char*>(tensor.data()), tensor.bytes()));
    });
  }

  void field(std::string_view name, const onnx::Dimension& axis) {
    message(name, [&] {
      if (axis.extent >= 0)
        field("dim_value", axis.extent);
      else if (!axis.symbol.empty())
        field("dim_param", axis.symbol);
    });
  }

  void field(std::string_view name, const onnx::ValueInfo& value) {
    const auto tensor_type = [&] {
      field("elem_type", static_cast<int64_t>(value.dtype.value_or(DType{})));
      if (value.shape) message("shape", [&] { field("dim", *value.shape); });
    };
    message(name, [&] { field("name", value.name), message("type", [&] { message("tensor_type", tensor_type); }); });
  }

  void field(std::string_view name, const onnx::Node& node) {
    // In the order of onnx::Attribute's alternatives.
    static constexpr std::string_view kFields[] = {"i", "f", "s", "t", "g", "ints", "floats", "strings"};
    static constexpr std::string_view kTypes[] = {"INT",   "FLOAT", "STRING", "TENSOR",
                                                  "GRAPH", "INTS",  "FLOATS", "STRINGS"};
    message(name, [&] {
      field("input", node.inputs);
      field("output", node.outputs);
      field("name", node.name);
      field("op_type", node.op_type);
      if (!node.domain.empty()) field("domain", node.domain);
      for (const auto& attribute : node.attributes)
        message("attribute", [&] {
          field("name", attribute.first);
          std::visit([&](const auto& value) { this->field(kFields[attribute.second.index()], value); },
                     attribute.second);
          line("type: ", kTypes[attribute.second.index()]);
        });
    });
  }

  void field(std::string_view name, const std::shared_ptr<const onnx::Graph>& graph) { field(name, *graph); }

  void field(std::string_view name, const onnx::Graph& graph) {
    message(name, [&] {
      field("node", graph.nodes);
      field("name", graph.name);
      for (const auto& initializer : graph.initializers) field("initializer", initializer.second, initializer.first);
      field("input", graph.inputs);
      field("output", graph.outputs);
    });
  }

  const bool weights_;
  size_t depth_ = 0;
  std::string text_;
};

}  // namespace

std::string model_text(const onnx::Model& model, bool weights) { return TextWriter(weights).write(model); }

}  // namespace planish::cli
