// planish verify: an engine's outputs beside the references', and where the two part.
#include <cmath>

#include "accuracy/rewrites.h"
#include "accuracy/trace.h"
#include "base/log.h"
#include "engine/context.h"
#include "flags/detector_flags.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/inputs.h"
#include "planish/json.h"
#include "planish/text.h"
#include "stream/sources.h"
#include "vision/network_inputs.h"

namespace planish::cli {
namespace {

using accuracy::Deviation;
using Cause = accuracy::Finding::Cause;

struct VerifyFlags {
  std::vector<std::string> inputs;  // NAME=FILE
  std::vector<std::string> images;
  int most_images = 8;
  double tolerance = 0;  // 0: the usual one.
  bool bisect = false;
  vision::DetectOptions detector;
};

struct Sample {
  std::string name;
  InputSet inputs;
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
  std::vector<Deviation> outputs;   // The worst over the samples.
  const Sample* failure = nullptr;  // The first that is past the tolerance.
  std::vector<Explanation> explanations;
};

std::vector<Sample> pictures_for(const Blueprint& blueprint, const VerifyFlags& flags) {
  const vision::Recipe recipe(blueprint, flags.detector);
  if (recipe.had_frames)
    fail("this engine takes frames: give one with --input, or verify the model that it was built from");
  const stream::Sources sources = stream::list_sources(flags.images, "");
  if (!sources.problems.empty()) fail("{}", sources.problems[0]);
  std::vector<Sample> samples;
  for (const stream::Source& source : sources.all)
    if (source.kind == stream::Source::Kind::kPicture && std::ssize(samples) < flags.most_images)
      samples.push_back({source.name, vision::network_inputs(recipe, vision::load_image(source.location))});
  if (samples.empty()) fail("--images names no JPEG or PNG file");
  return samples;
}

std::vector<Sample> given_samples(const Blueprint& blueprint, const VerifyFlags& flags) {
  if (!flags.images.empty()) return pictures_for(blueprint, flags);
  std::vector<Sample> samples;
  if (!flags.inputs.empty())
    for (InputSet& set : load_checked_sets(blueprint, flags.inputs))
      samples.push_back({fmt::format("set {} of the inputs", samples.size() + 1), std::move(set)});
  return samples;
}

Sample generated_sample(const Engine& engine) {
  Sample sample{"generated input"};
  for (const TensorInfo& input : engine.interface().inputs)
    sample.inputs.push_back(generate_input({input.dtype, engine.report().input_shapes[sample.inputs.size()]}));
  return sample;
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
    return because("overflow", fmt::format("is the first that is not finite, in {}, where the references reach {:.3g}. "
                                           "float16 ends at 65504; --precision bf16 has the range of fp32",
                                           count_text(deviation.not_finite, "element"), deviation.largest_expected));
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

std::vector<Explanation> explain(const Engine& engine, const InputSet& inputs, double tolerance, bool bisect) {
  const onnx::Model& model = *engine.blueprint().model;
  std::vector<TensorType> types;
  std::vector<onnx::InputSpec> specs;
  for (const Tensor& input : inputs)
    specs.push_back({types.emplace_back(input.type()), engine.interface().inputs[specs.size()].shape == input.shape()});
  accuracy::Tracer tracer(engine.target(),
                          {tolerance, accuracy::usual_tolerance(model, engine.report().precision), bisect});
  tracer.run(engine.segments_for(types), inputs);
  std::vector<Explanation> found;
  for (const accuracy::Finding& finding : tracer.findings()) found.push_back(explanation_of(finding));
  if (!bisect) return found;

  const auto optimizer = [](Graph& graph, Rewrites& rewrites) { optimize(graph, rewrites); };
  if (const auto wrong = accuracy::find_wrong_rewrite({model, specs}, inputs, tolerance, optimizer))
    found.push_back(
        {"rewrite", wrong->nodes, wrong->rule, wrong->error,
         fmt::format("The rewrite {} of {} changes the results by {:.2g}. Please report it, with the model.",
                     wrong->rule, nodes_text({.nodes = wrong->nodes}), wrong->error)});
  return found;
}

Verdict judge(const Engine& engine, std::span<const Sample> samples, const VerifyFlags& flags) {
  const onnx::Model& model = *engine.blueprint().model;
  Verdict verdict{flags.tolerance > 0 ? flags.tolerance : accuracy::usual_tolerance(model, engine.report().precision),
                  std::vector<Deviation>(engine.interface().outputs.size())};
  Context context(engine);
  for (const Sample& sample : samples) {
    progress("running the references", &sample - samples.data(), samples.size());
    const std::vector<Tensor> found = context.run(sample.inputs);
    const std::vector<Tensor> expected = onnx::interpret(model, sample.inputs);
    for (size_t i = 0; i < found.size(); ++i) {
      verdict.outputs[i].keep_worst(accuracy::deviation_of(found[i], expected[i]));
      if (!verdict.failure && !verdict.outputs[i].within(verdict.tolerance)) verdict.failure = &sample;
    }
  }
  if (verdict.failure) verdict.explanations = explain(engine, verdict.failure->inputs, verdict.tolerance, flags.bisect);
  return verdict;
}

std::string verdict_text(const Engine& engine, std::span<const Sample> samples, const Verdict& verdict, bool bisected) {
  std::vector<std::vector<std::string>> rows = {
      {"output", "error", "largest difference", "largest value", "not finite", ""}};
  for (const Deviation& output : verdict.outputs)
    rows.push_back({engine.interface().outputs[rows.size() - 1].name, fmt::format("{:.2g}", output.error),
                    fmt::format("{:.3g}", output.largest_difference), fmt::format("{:.3g}", output.largest_expected),
                    std::to_string(std::max(output.not_finite, output.nans)),
                    output.within(verdict.tolerance) ? "ok" : "FAILS"});
  std::string text = fmt::format("{}, against the references on {}\n{}", device_text(engine.report()),
                                 samples.size() == 1 ? samples[0].name : count_text(std::ssize(samples), "sample"),
                                 table_text("<>>>><", rows));
  if (!verdict.failure) return text + fmt::format("Within the tolerance of {:.2g}.\n", verdict.tolerance);
  text += fmt::format("Past the tolerance of {:.2g} on {}.\n", verdict.tolerance, verdict.failure->name);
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
  return {{"ok", verdict.failure == nullptr},
          {"tolerance", verdict.tolerance},
          {"samples", samples},
          {"device", engine.report().device},
          {"precision", name_of(engine.report().precision)},
          {"outputs", outputs},
          {"findings", findings}};
}

int verify(const CommonFlags& common, const VerifyFlags& flags) {
  OpenModel model = open_model(common);
  std::vector<Sample> samples = given_samples(model.blueprint, flags);
  for (size_t i = 0; !samples.empty() && i < samples[0].inputs.size(); ++i)
    tune_at(model, i, samples[0].inputs[i].shape());
  const Engine engine(std::move(model.blueprint), model.runtime);
  if (samples.empty()) samples.push_back(generated_sample(engine));
  const Verdict verdict = judge(engine, samples, flags);
  if (common.json) {
    print_json(verdict_json(engine, samples.size(), verdict));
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
