// planish verify: an engine's outputs beside the references', and where the two part.
#include <cmath>

#include "accuracy/rewrites.h"
#include "accuracy/sensitivity.h"
#include "accuracy/trace.h"
#include "base/log.h"
#include "engine/context.h"
#include "flags/detector_flags.h"
#include "flags/samples.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/json.h"
#include "planish/text.h"

namespace planish::cli {
namespace {

using accuracy::Deviation;
using Cause = accuracy::Finding::Cause;

constexpr const char* kNarrowModel =
    "overflows the model's own float16 in the references, so nothing after it can be compared. The engine computes it "
    "wider, and is finite there. Export the model in fp32, and build that with --precision fp16 --calib";

struct VerifyFlags {
  std::vector<std::string> inputs;  // NAME=FILE
  std::vector<std::string> images;
  int most_images = 8;
  double tolerance = 0;  // 0: the usual one.
  bool bisect = false;
  vision::DetectOptions detector;
};

struct Explanation {
  std::string cause;
  std::vector<std::string> nodes;
  std::string culprit;  // The layer's tactic, or the rewrite.
  double error = 0;
  std::string text;
};

struct Verdict {
  double tolerance = 0;
  std::vector<Deviation> outputs;  // The worst over the samples.
  std::optional<size_t> failure;   // The first sample that is past the tolerance.
  std::vector<Explanation> explanations;
};

Samples given_samples(const Blueprint& blueprint, const VerifyFlags& flags) {
  if (!flags.images.empty()) return picture_samples(blueprint, flags.images, flags.detector, flags.most_images);
  return flags.inputs.empty() ? Samples() : tensor_samples(blueprint, flags.inputs);
}

Samples generated_sample(const Engine& engine) {
  InputSet set;
  for (const TensorInfo& input : engine.interface().inputs)
    set.push_back(generate_input({input.dtype, engine.report().input_shapes[set.size()]}));
  Samples samples;
  samples.add("generated input", set);
  return samples;
}

Explanation explanation_of(const accuracy::Finding& finding) {
  const LayerInfo& layer = finding.layer;
  const Deviation& deviation = finding.deviation;
  const auto because = [&](const char* cause, const std::string& words) {
    const std::string text =
        fmt::format("The layer of {} ({}, {}) {}.", nodes_text(layer), layer.op, layer.shape, words);
    return Explanation{cause, layer.nodes, layer.tactic, deviation.error, text};
  };
  if (finding.cause == Cause::kOverflow)
    return because(
        "overflow",
        fmt::format("is the first that is not finite, in {}, where the references reach {:.3g}. "
                    "float16 ends at 65504: give this data to `planish build --calib`, or use --precision bf16",
                    count_text(deviation.not_finite, "element"), deviation.largest_expected));
  if (finding.cause == Cause::kNarrowModel) return because("model", kNarrowModel);
  if (finding.cause == Cause::kModel)
    return because("model",
                   "is the first with NaNs. The references give them too, so look at the model and its inputs");
  if (finding.cause == Cause::kTactic)
    return because("tactic", fmt::format("is wrong by {:.2g} for the inputs that it had, with the tactic {}. That is a "
                                         "bug in Planish: please report it, with the model",
                                         deviation.error, layer.tactic));
  return because("rounding",
                 fmt::format("is the first past the tolerance, with an error of {:.2g}. Its kernel is right, "
                             "and rounding has added up: a wider --precision or --tolerance would pass",
                             deviation.error));
}

// Whether the engine is finite where the references, which round to the model's float16, are not.
bool outruns_float16(const onnx::Model& model, const Verdict& verdict) {
  const auto is_half = [](const auto& weight) { return weight.second.type().dtype == DType::kFloat16; };
  return std::ranges::any_of(model.graph.initializers, is_half) &&
         std::ranges::any_of(verdict.outputs, [](const Deviation& output) { return output.only_finite > 0; });
}

std::vector<Explanation> explain(const Engine& engine, const InputSet& inputs, const Verdict& verdict, bool bisect,
                                 int threads) {
  const double tolerance = verdict.tolerance;
  const onnx::Model& model = *engine.blueprint().model;
  std::vector<TensorType> types;
  std::vector<onnx::InputSpec> specs;
  for (const Tensor& input : inputs)
    specs.push_back({types.emplace_back(input.type()), engine.interface().inputs[specs.size()].shape == input.shape()});
  accuracy::Tracer tracer(
      engine.target(),
      {tolerance, accuracy::usual_tolerance(model, engine.target().precision_for(engine.report().precision)), bisect});
  tracer.run(engine.segments_for(types), inputs);
  std::vector<Explanation> found;
  for (const accuracy::Finding& finding : tracer.findings()) found.push_back(explanation_of(finding));
  // The layers' references round as the engine does, so they cannot show what calibration costs.
  if (found.empty() && engine.report().precision == Precision::kInt8 && !engine.blueprint().options.ranges.empty()) {
    const accuracy::Sample sample = [&] { return inputs; };
    if (const auto ranked = accuracy::rank_integer_layers(engine.blueprint(), {&sample, 1}, threads); !ranked.empty())
      found.push_back({"quantization", ranked[0].nodes, "", ranked[0].error,
                       fmt::format("The layer of {} loses the most by int8: alone, it changes the outputs by {:.2g}. "
                                   "`planish build --max-error` lifts such layers back to floating point.",
                                   nodes_text({.nodes = ranked[0].nodes}), ranked[0].error)});
  }
  // If no layer shows such an overflow, it is inside one, and the fusion that made that layer is not at fault.
  const bool outruns = outruns_float16(model, verdict);
  if (outruns ? !found.empty() : !bisect) return found;

  const auto optimizer = [](Graph& graph, Rewrites& rewrites) { optimize(graph, rewrites); };
  const auto wrong = accuracy::find_wrong_rewrite({model, specs}, inputs, tolerance, optimizer);
  if (wrong && outruns)
    found.push_back({"model", wrong->nodes, "", wrong->error,
                     fmt::format("The layer of {} {}.", nodes_text({.nodes = wrong->nodes}), kNarrowModel)});
  else if (wrong)
    found.push_back(
        {"rewrite", wrong->nodes, wrong->rule, wrong->error,
         fmt::format("The rewrite {} of {} changes the results by {:.2g}. Please report it, with the model.",
                     wrong->rule, nodes_text({.nodes = wrong->nodes}), wrong->error)});
  return found;
}

Verdict judge(const Engine& engine, const Samples& samples, const VerifyFlags& flags, int threads) {
  const onnx::Model& model = *engine.blueprint().model;
  // Later layers magnify a tie that a quantised model's engine rounds the other way.
  const auto quantizes = [](const onnx::Node& node) { return node.op_type.ends_with("QuantizeLinear"); };
  const Precision coarsest =
      std::ranges::any_of(model.graph.nodes, quantizes) ? Precision::kInt8 : engine.report().precision;
  Verdict verdict{flags.tolerance > 0 ? flags.tolerance : accuracy::usual_tolerance(model, coarsest),
                  std::vector<Deviation>(engine.interface().outputs.size())};
  Context context(engine);
  for (size_t k = 0; k < samples.sets.size(); ++k) {
    progress("running the references", k, samples.sets.size());
    const InputSet inputs = samples.sets[k]();
    const std::vector<Tensor> found = context.run(inputs);
    const std::vector<Tensor> expected = onnx::interpret(model, inputs);
    for (size_t i = 0; i < found.size(); ++i) {
      verdict.outputs[i].keep_worst(accuracy::deviation_of(found[i], expected[i]));
      if (!verdict.failure && !verdict.outputs[i].within(verdict.tolerance)) verdict.failure = k;
    }
  }
  if (verdict.failure)
    verdict.explanations = explain(engine, samples.sets[*verdict.failure](), verdict, flags.bisect, threads);
  return verdict;
}

std::string verdict_text(const Engine& engine, const Samples& samples, const Verdict& verdict, bool bisected) {
  std::vector<std::vector<std::string>> rows = {
      {"output", "error", "largest difference", "largest value", "not finite", ""}};
  for (const Deviation& output : verdict.outputs)
    rows.push_back({engine.interface().outputs[rows.size() - 1].name, fmt::format("{:.2g}", output.error),
                    fmt::format("{:.3g}", output.largest_difference), fmt::format("{:.3g}", output.largest_expected),
                    std::to_string(std::max(output.not_finite, output.nans)),
                    output.within(verdict.tolerance) ? "ok" : "FAILS"});
  std::string text =
      fmt::format("{}, against the references on {}\n{}", device_text(engine.report()),
                  samples.sets.size() == 1 ? samples.names[0] : count_text(std::ssize(samples.sets), "sample"),
                  table_text("<>>>><", rows));
  if (!verdict.failure) {
    text += fmt::format("Within the tolerance of {:.2g}.\n", verdict.tolerance);
    if (engine.report().precision == Precision::kInt8)
      text += "Within it, int8 can still cost a detector several points of mAP. `planish eval` measures that.\n";
    return text;
  }
  text += fmt::format("Past the tolerance of {:.2g} on {}.\n", verdict.tolerance, samples.names[*verdict.failure]);
  for (const Explanation& explanation : verdict.explanations) text += explanation.text + "\n";
  if (verdict.explanations.empty())
    text += bisected ? "No one layer, tactic or rewrite is past it alone.\n"
                     : "No layer is past it. --bisect checks every tactic and rewrite.\n";
  return text;
}

// An infinite error is null.
Json verdict_json(const Engine& engine, size_t samples, const Verdict& verdict) {
  Json outputs = Json::array();
  for (const Deviation& output : verdict.outputs)
    outputs.push_back({{"name", engine.interface().outputs[outputs.size()].name},
                       {"ok", output.within(verdict.tolerance)},
                       {"error", output.error},
                       {"largest_difference", output.largest_difference},
                       {"largest_value", output.largest_expected},
                       {"not_finite", std::max(output.not_finite, output.nans)}});
  Json findings = Json::array();
  for (const Explanation& one : verdict.explanations)
    findings.push_back({{"cause", one.cause},
                        {"nodes", one.nodes},
                        {one.cause == "rewrite" ? "rewrite" : "tactic", one.culprit},
                        {"error", one.error},
                        {"message", one.text}});
  return {{"ok", !verdict.failure},
          {"tolerance", verdict.tolerance},
          {"samples", samples},
          {"device", engine.report().device},
          {"precision", name_of(engine.report().precision)},
          {"outputs", outputs},
          {"findings", findings}};
}

int verify(const CommonFlags& common, const VerifyFlags& flags) {
  OpenModel model = open_model(common);
  Samples samples = given_samples(model.blueprint, flags);
  const InputSet first = samples.sets.empty() ? InputSet() : samples.sets[0]();
  for (size_t i = 0; i < first.size(); ++i) tune_at(model, i, first[i].shape());
  const Engine engine(std::move(model.blueprint), model.runtime);
  if (samples.sets.empty()) samples = generated_sample(engine);
  const Verdict verdict = judge(engine, samples, flags, model.runtime.threads);
  if (common.json) {
    print_json(verdict_json(engine, samples.sets.size(), verdict));
  } else {
    print(verdict_text(engine, samples, verdict, flags.bisect));
  }
  return verdict.failure ? kBadInput : kDone;
}

}  // namespace

Action verify_command(Grammar& grammar) {
  const auto flags = std::make_shared<VerifyFlags>();
  grammar.repeated("--input", "NAME=FILE.npy", "An input; give a name again for another sample (default: generated)",
                   flags->inputs);
  grammar.repeated("--images", "SOURCE", "A picture, a folder or a glob, pre-processed as for `detect`", flags->images)
      .excludes = "--input";
  grammar.number("--max-images", "Take no more pictures than this", flags->most_images, 1, 100'000);
  grammar.number("--tolerance", "The largest relative error that passes (default: by the precision)", flags->tolerance,
                 1e-30, 1e30);
  grammar.toggle("--bisect", "If it fails, also check every tactic, and look for a wrong rewrite", flags->bisect);
  add_detector_flags(grammar, flags->detector);
  return [flags](const CommonFlags& common) { return verify(common, *flags); };
}

}  // namespace planish::cli
