#include "flags/edit_flags.h"

#include "flags/detector_flags.h"

namespace planish::cli {
namespace {

// Text that cannot be read is bad usage.
void add_repeated(Grammar& grammar, const std::string& flag, const std::string& form, const std::string& help,
                  const Flag::Take& take) {
  const auto take_or_refuse = [=](const std::string& text) {
    try {
      take(text);
    } catch (const Error& error) {
      throw UsageError(fmt::format("{}: {}", flag, error.what()));
    }
  };
  grammar.value(flag, form, help, take_or_refuse).kind = Flag::Kind::kRepeated;
}

// At the last `sign` before any attributes, as a name may hold one too.
std::pair<std::string, std::string> split_at(const std::string& text, char sign, std::string_view form) {
  const size_t at = text.rfind(sign, text.ends_with('>') ? text.find('<') : std::string::npos);
  if (at == std::string::npos) fail("\"{}\" is not {}", text, form);
  return {text.substr(0, at), text.substr(at + 1)};
}

const Shapes& only_shapes(const CommonFlags& common) {
  const Profile& profile = common.profiles.front();
  if (common.profiles.size() > 1 || !profile.min.empty() || !profile.max.empty() || common.precision ||
      !common.layer_precisions.empty())
    throw UsageError("an ONNX file has no precision, and no profiles of shapes: give those flags to `planish build`");
  return profile.opt;
}

}  // namespace

void SaveFlags::add_to(Grammar& grammar) {
  grammar.toggle("--external-data", "Put the weights in a second file, OUT.onnx.data", external_data);
  grammar.toggle("--no-check", "Write the result without running it", check, false);
}

void EditFlags::add_to(Grammar& grammar) {
  grammar.repeated("--remove", "NODE", "Pass a node's first input on in place of its output", edits_.removed);
  add_repeated(grammar, "--replace-op", "NODE=OP<a=1>", "Give a node another op and attributes",
               [this](const std::string& text) {
                 const auto [node, op] = split_at(text, '=', "a node and an op, such as relu_3=LeakyRelu<alpha=0.1>");
                 edits_.new_ops.emplace_back(node, edit::parse_op(op));
               });
  add_repeated(grammar, "--replace", "'y=OP<a=1>(x)'", "Add a node, in place of whatever computes its outputs",
               [this](const std::string& text) { edits_.new_nodes.push_back(edit::parse_node(text)); });
  add_repeated(grammar, "--declare", "NAME:float32[n,3,?]", "Change an input's declared type, or state a tensor's",
               [this](const std::string& text) {
                 const auto [name, type] = split_at(text, ':', "a tensor and a type, such as images:[batch,3,?,?]");
                 edits_.types.emplace_back(name, edit::parse_type(type));
               });
  grammar.repeated("--cut-input", "TENSOR", "Start the model at these tensors", edits_.cut_inputs);
  grammar.repeated("--cut-output", "TENSOR", "End the model at these tensors", edits_.cut_outputs);
  grammar.toggle("--dynamic-batch", "Let a fixed batch vary", edits_.dynamic_batch);
  grammar.repeated("--expose", "TENSOR", "Make a tensor an output too", edits_.exposed);
  add_repeated(grammar, "--rename", "OLD=NEW", "Rename a tensor", [this](const std::string& text) {
    const bool quoted = text.starts_with('"') || text.ends_with('"');
    const auto names = quoted ? edit::parse_renaming(text) : split_at(text, '=', "two names, such as 345=boxes");
    if (!edits_.renames.insert(names).second) fail("\"{}\" renames a tensor for the second time", text);
  });
  grammar.toggle("--nms", "Add a detector's decoding and NMS", nms_);
  grammar.choice("--nms-op", {"NonMaxSuppression", "EfficientNMS_TRT"}, "The op for that (default: the first)",
                 nms_op_);
  add_detector_flags(grammar, options_);
}

edit::Edits EditFlags::edits(const CommonFlags& common) const {
  if (!nms_ && (!nms_op_.empty() || options_ != vision::DetectOptions()))
    throw UsageError("the flags of a detector need --nms");
  edit::Edits edits = edits_;
  if (nms_) edits.nms = options_;
  edits.efficient_nms = nms_op_ == "EfficientNMS_TRT";
  edits.shapes = only_shapes(common);
  for (const auto& [name, given] : common.conversions) edits.conversions[name] = {given.dtype, given.mean, given.scale};
  edits.output_types = common.output_types;
  return edits;
}

Shapes shapes_to_fix(const CommonFlags& common) {
  if (!common.conversions.empty() || !common.output_types.empty())
    throw UsageError("simplifying changes no input or output: give those flags to `planish edit`");
  return only_shapes(common);
}

}  // namespace planish::cli
