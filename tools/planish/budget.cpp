#include "planish/budget.h"

#include "accuracy/deviation.h"
#include "base/log.h"
#include "planish/text.h"
#include "planish/timing.h"

namespace planish::cli {
namespace {

using Loss = std::function<double(const OpenModel& model)>;

OpenModel in_fp32(OpenModel model) {
  model.blueprint.options.precision = Precision::kFp32;
  model.blueprint.options.layer_precisions.clear();
  model.runtime.tune = false;
  return model;
}

// The worst of any output on any sample, as `verify` has it.
Loss error_from(const OpenModel& model, const Samples& samples) {
  const OpenModel wide = in_fp32(model);
  return [&samples, reference = std::make_shared<const Engine>(wide.blueprint, wide.runtime)](const OpenModel& narrow) {
    const Engine engine(narrow.blueprint, narrow.runtime);
    Context own(engine);
    Context exact(*reference);
    accuracy::Deviation worst;
    for (const accuracy::Sample& sample : samples.sets) {
      const InputSet inputs = sample();
      const std::vector<Tensor> found = own.run(inputs);
      const std::vector<Tensor> expected = exact.run(inputs);
      for (size_t i = 0; i < found.size(); ++i) worst.keep_worst(accuracy::deviation_of(found[i], expected[i]));
    }
    return worst.error;
  };
}

double map_of(const OpenModel& model, const std::string& name, const ScoringFlags& flags) {
  const Scoring scoring(model, name, flags);
  const Scoring::Result result = scoring.run();
  if (result.pictures < std::ssize(scoring.dataset().samples))
    fail("some pictures of {} cannot be read: mend or remove them", flags.dataset);
  return result.scorer.mean().at_50_95;
}

}  // namespace

void BudgetFlags::add_to(Grammar& grammar) {
  grammar.number("--max-map-drop", "Lift int8 layers to floating point until mAP50-95 is within this of fp32's",
                 most_drop_, 1e-6, 1.0);
  grammar.path("--eval", "DATASET", "The labelled pictures for that, as for `planish eval`", dataset_);
  grammar
      .number("--max-error", "Or until the outputs' relative error on the --calib data is at most this", most_error_,
              1e-9, 1e9)
      .excludes = "--max-map-drop";
}

void BudgetFlags::require_consistent(const Blueprint& blueprint, bool has_samples) const {
  if ((most_drop_ > 0) == dataset_.empty()) throw UsageError("--max-map-drop and --eval go together");
  if (given() && (blueprint.options.precision != Precision::kInt8 || !has_samples))
    throw UsageError("--max-map-drop and --max-error need --precision int8, and --calib data to rank the layers on");
}

Spending BudgetFlags::meet(OpenModel& model, const CommonFlags& common, const Samples& samples,
                           const vision::DetectOptions& detector) const {
  Spending spending = {.allowed = std::max(most_drop_, most_error_)};
  Loss loss;
  if (most_error_ > 0) {
    loss = error_from(model, samples);
  } else {
    const ScoringFlags flags = {.dataset = dataset_, .options = for_validation(detector)};
    spending.reference_map = map_of(in_fp32(model), common.model, flags);
    loss = [&, flags](const OpenModel& narrow) {
      return *spending.reference_map - map_of(narrow, common.model, flags);
    };
  }

  std::optional<std::vector<accuracy::Sensitivity>> ranked;
  std::map<size_t, double> losses;
  const auto lifted = [&](size_t count) {
    return OpenModel{accuracy::with_lifted(model.blueprint, count == 0 ? std::span<accuracy::Sensitivity>()
                                                                       : std::span(*ranked).first(count)),
                     model.runtime};
  };
  const auto holds = [&](size_t count) {
    if (!losses.contains(count)) losses[count] = loss(lifted(count));
    return losses[count] <= spending.allowed;
  };
  if (!holds(0)) ranked = accuracy::rank_integer_layers(model.blueprint, samples.sets, model.runtime.threads);
  const std::optional<size_t> count = accuracy::fewest_that_hold(ranked ? ranked->size() : 0, holds);
  if (!count)
    fail(
        "the budget of {} cannot be met: with every layer in floating point the loss is still {:.3g}. Allow more, or "
        "use --precision fp32",
        spending.allowed, losses.rbegin()->second);
  model = lifted(*count);
  if (ranked) spending.lifted.assign(ranked->begin(), ranked->begin() + static_cast<ptrdiff_t>(*count));
  spending.loss = losses[*count];

  const Engine engine(model.blueprint, model.runtime);
  Context context(engine);
  const InputSet inputs = samples.sets[0]();
  context.set_inputs(inputs);
  spending.run_seconds = Timings(context, 10, 0.2).median();
  return spending;
}

}  // namespace planish::cli
