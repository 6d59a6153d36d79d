#include "edit/signatures.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

namespace planish::edit {
namespace {

constexpr int kWithdrawn = -1;

struct Signature {
  std::string_view op;
  int since;
  int least_inputs, most_inputs, least_outputs, most_outputs;
  std::string_view attributes;     // Each NAME:KIND, and then ! if it is required.
  std::array<uint32_t, 10> types;  // Of each input, a bit for each ONNX code. The last stands for any more inputs.
};

// By op, and then by opset.
constexpr Signature kSignatures[] = {
#include "edit/signatures.inc"
};

// In the order of onnx::Attribute.
constexpr std::string_view kKinds = "ifstgIFS";
constexpr std::array<std::string_view, kKinds.size()> kKindNames = {
    "a whole number",          "a number",          "a text",         "a constant", "a graph",
    "a list of whole numbers", "a list of numbers", "a list of texts"};

std::span<const Signature> versions_of(const Node& node) {
  if (!node.domain.empty()) return {};
  const auto found = std::ranges::equal_range(kSignatures, std::string_view(node.op_type), {}, &Signature::op);
  return {found.begin(), found.end()};
}

const Signature* signature_at(std::span<const Signature> versions, int64_t opset) {
  const auto later = std::ranges::upper_bound(versions, opset, {}, &Signature::since);
  return later == versions.begin() ? nullptr : &*(later - 1);
}

void require_count(const std::string& op, std::string_view what, const Names& given, int least, int most) {
  if (std::ssize(given) < least) fail("{} takes at least {} {}(s), not {}", op, least, what, given.size());
  if (std::ssize(given) > most) fail("{} takes at most {} {}(s), not {}", op, most, what, given.size());
}

void conform_attributes(Node& node, const std::string& op, std::string_view attributes) {
  Names known;
  std::istringstream words{std::string(attributes)};
  for (std::string word; words >> word;) {
    const std::string& name = known.emplace_back(word.substr(0, word.find(':')));
    const char kind = word[name.size() + 1];
    const auto given = node.attributes.find(name);
    if (given == node.attributes.end()) {
      if (word.ends_with('!')) fail("{} needs the attribute {}", op, name);
      continue;
    }
    onnx::Attribute& value = given->second;
    if (const auto* one = std::get_if<int64_t>(&value); one && kind == 'f') value = static_cast<float>(*one);
    if (const auto* many = std::get_if<Shape>(&value); many && kind == 'F')
      value = std::vector<float>(many->begin(), many->end());
    if (const size_t wanted = kKinds.find(kind); wanted != value.index())
      fail("the attribute {} of {} is {}, not {}", name, op,
           wanted < kKinds.size() ? kKindNames[wanted] : "of a kind that cannot be given", kKindNames[value.index()]);
  }
  for (const auto& attribute : node.attributes)
    if (std::ranges::count(known, attribute.first) == 0)
      fail("{} has no attribute \"{}\". It has {}", op, attribute.first,
           known.empty() ? "none" : fmt::to_string(fmt::join(known, ", ")));
}

}  // namespace

void conform(Node& node, int64_t opset) {
  if (!node.domain.empty()) return;
  const std::span<const Signature> versions = versions_of(node);
  if (versions.empty())
    fail("there is no standard op {0}. Give a plugin's op a domain, as in com.example.{0}", node.op_type);
  const Signature* signature = signature_at(versions, opset);
  if (!signature || signature->least_inputs == kWithdrawn) {
    const auto next = std::ranges::find_if(
        versions, [&](const Signature& x) { return x.since > opset && x.least_inputs != kWithdrawn; });
    if (next == versions.end()) fail("{} was withdrawn from ONNX, and opset {} lacks it", node.op_type, opset);
    fail("{} needs opset {}, and the model has opset {}: use older ops, or convert it with onnx.version_converter",
         node.op_type, next->since, opset);
  }
  const std::string op = fmt::format("{} of opset {}", node.op_type, opset);
  conform_attributes(node, op, signature->attributes);
  require_count(op, "input", node.inputs, signature->least_inputs, signature->most_inputs);
  require_count(op, "output", node.outputs, signature->least_outputs, signature->most_outputs);
}

std::string type_fault(const Facts& facts, const Node& node) {
  const Signature* signature = signature_at(versions_of(node), facts.opset());
  uint32_t allowed = 0;
  for (size_t i = 0; signature && i < node.inputs.size(); ++i) {
    if (i < signature->types.size() && signature->types[i] != 0) allowed = signature->types[i];
    const std::optional<DType> dtype = facts.input(node, i).dtype;
    if (!dtype || allowed == 0 || (allowed >> static_cast<int>(*dtype) & 1) != 0) continue;
    std::vector<std::string_view> names;
    for (const DType other : kAllDTypes)
      if ((allowed >> static_cast<int>(other) & 1) != 0) names.push_back(name_of(other));
    return fmt::format("node \"{}\": \"{}\" is {}, where {} of opset {} takes {}", node.name, node.inputs[i],
                       name_of(*dtype), node.op_type, facts.opset(), fmt::join(names, ", "));
  }
  return "";
}

}  // namespace planish::edit
