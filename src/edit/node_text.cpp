#include "edit/node_text.h"

#include <algorithm>
#include <charconv>

#include "base/text_file.h"

namespace planish::edit {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";
constexpr std::string_view kWordEnds = " \t\r\n,=<>()[]{}\"";

std::optional<int64_t> integer_in(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  NodeText node() {
    const Names outputs = list('=', [&] { return word("the name of an output"); });
    NodeText result{op()};
    result.node.outputs = outputs;
    expect('(');
    size_t position = 0;
    result.node.inputs = list(')', [&] {
      if (starts_constant()) result.constants.emplace(position, constant());
      return result.constants.contains(position++) ? "" : word("the name of an input");
    });
    return result;
  }

  Node op() {
    const std::string name = word("an op");
    const size_t dot = name.rfind('.');
    Node node{.op_type = name.substr(dot + 1), .domain = dot == std::string::npos ? "" : name.substr(0, dot)};
    if (node.domain == "ai.onnx") node.domain.clear();
    if (node.op_type.empty()) refuse("an op");
    if (!accept('<')) return node;
    list('>', [&] {
      std::string key = word("the name of an attribute");
      expect('=');
      node.attributes.insert_or_assign(key, attribute());
      return key;
    });
    return node;
  }

  std::pair<std::string, std::string> renaming() {
    std::string old = word("a name");
    expect('=');
    return {std::move(old), word("a name")};
  }

  ValueInfo type() {
    ValueInfo info;
    if (peek() != '[') {
      info.dtype = dtype_named(word("a type"));
      if (!info.dtype) refuse("a type such as float32");
    }
    if (!accept('[')) return info;
    info.shape.emplace();
    for (const std::string& axis : list(']', [&] { return word("an extent, a name or ?"); })) {
      const std::optional<int64_t> extent = integer_in(axis);
      info.shape->push_back({std::max<int64_t>(extent.value_or(-1), -1), extent || axis == "?" ? "" : axis});
    }
    return info;
  }

  template <class T>
  T all(T result) {
    if (peek() != '\0') refuse("the end");
    return result;
  }

 private:
  [[noreturn]] void refuse(std::string_view wanted) const {
    fail("cannot read `{}`: expected {} after `{}`", text_, wanted, text_.substr(0, at_));
  }

  char peek() {
    at_ = std::min(text_.find_first_not_of(kSpaces, at_), text_.size());
    return at_ < text_.size() ? text_[at_] : '\0';
  }
  bool accept(char sign) { return peek() == sign && ++at_ > 0; }
  void expect(char sign) {
    if (!accept(sign)) refuse(fmt::format("`{}`", sign));
  }

  template <class Item>
  Names list(char end, const Item& item) {
    Names items;
    if (accept(end)) return items;
    for (items.push_back(item()); accept(',');) items.push_back(item());
    expect(end);
    return items;
  }

  // Bare, or in double quotes, where a backslash takes the next character as it is.
  std::string word(std::string_view wanted) {
    std::string text;
    if (accept('"')) {
      for (; at_ < text_.size() && text_[at_] != '"'; text += text_[at_++])
        if (text_[at_] == '\\' && at_ + 1 < text_.size()) ++at_;
      expect('"');
      return text;
    }
    while (at_ < text_.size() && kWordEnds.find(text_[at_]) == std::string_view::npos) text += text_[at_++];
    if (text.empty()) refuse(wanted);
    return text;
  }

  double real(const std::string& text) const {
    if (text == "inf" || text == "-inf") return text == "inf" ? INFINITY : -INFINITY;
    const std::optional<double> number = parse_number(text);
    if (!number) refuse("a number, or a text in double quotes,");
    return *number;
  }

  bool starts_constant() {
    peek();
    const size_t end = text_.find_first_of(kWordEnds, at_);
    return end != std::string_view::npos && (text_[end] == '[' || text_[end] == '{');
  }

  Constant constant() {
    const ValueInfo info = type();
    if (!info.dtype) refuse("a constant such as int64[2]{1, -1}, not");
    TensorType type{*info.dtype};
    for (const onnx::Dimension& axis : info.shape.value_or(std::vector<onnx::Dimension>()))
      type.shape.push_back(axis.extent);
    expect('{');
    Shape whole;
    std::vector<double> reals;
    for (const std::string& text : list('}', [&] { return word("a number"); })) {
      reals.push_back(real(text));
      if (!is_float(type.dtype) && !integer_in(text)) refuse("only whole numbers");
      whole.push_back(integer_in(text).value_or(0));
    }
    if (std::ssize(reals) != type.count()) refuse(fmt::format("{} number(s) for {}", type.count(), to_string(type)));
    return Constant(is_float(type.dtype) ? Tensor::from_doubles(type, reals) : Tensor::from_integers(type, whole));
  }

  onnx::Attribute attribute() {
    const bool many = accept('[');
    if (!many && starts_constant()) return constant();
    const bool quoted = peek() == '"';
    const Names texts = many ? list(']', [&] { return word("a value"); }) : Names{word("a value")};
    if (quoted) return many ? onnx::Attribute(texts) : texts[0];
    Shape whole;
    std::vector<float> reals;
    for (const std::string& text : texts) {
      reals.push_back(static_cast<float>(real(text)));
      if (const std::optional<int64_t> number = integer_in(text)) whole.push_back(*number);
    }
    if (whole.size() == texts.size()) return many ? onnx::Attribute(whole) : whole[0];
    return many ? onnx::Attribute(reals) : reals[0];
  }

  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace

NodeText parse_node(std::string_view text) {
  Parser parser(text);
  return parser.all(parser.node());
}

Node parse_op(std::string_view text) {
  Parser parser(text);
  return parser.all(parser.op());
}

std::pair<std::string, std::string> parse_renaming(std::string_view text) {
  Parser parser(text);
  return parser.all(parser.renaming());
}

ValueInfo parse_type(std::string_view text) {
  Parser parser(text);
  return parser.all(parser.type());
}

}  // namespace planish::edit
