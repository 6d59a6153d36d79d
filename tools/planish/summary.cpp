#include "planish/summary.h"

#include <algorithm>

#include "backend/candidates.h"
#include "engine/engine_state.h"
#include "planish/text.h"

namespace planish::cli {
namespace {

int64_t inner_nodes(const onnx::Graph& graph) {
  int64_t count = 0;
  for (const onnx::Node& node : graph.nodes)
    for (const onnx::Graph* inner : onnx::subgraphs_of(node)) count += std::ssize(inner->nodes) + inner_nodes(*inner);
  return count;
}

void add_parameters(const onnx::Graph& graph, Parameters& sum) {
  const auto add = [&](const Constant& constant) {
    if (constant.type().dtype == DType::kInt64) return;
    sum.count += constant.type().count();
    sum.bytes += constant.type().bytes();
  };
  for (const auto& [name, constant] : graph.initializers) add(constant);
  for (const onnx::Node& node : graph.nodes) {
    for (const auto& [name, attribute] : node.attributes)
      if (const auto* constant = std::get_if<Constant>(&attribute); constant && node.op_type == "Constant")
        add(*constant);
    for (const onnx::Graph* inner : onnx::subgraphs_of(node)) add_parameters(*inner, sum);
  }
}

}  // namespace

std::string domain_name(const std::string& domain) { return domain.empty() ? "ai.onnx" : domain; }

std::map<std::string, int64_t> op_counts(const onnx::Model& model) {
  std::map<std::string, int64_t> counts;
  for (const onnx::Node& node : model.graph.nodes)
    ++counts[(node.domain.empty() ? "" : node.domain + ".") + node.op_type];
  return counts;
}

std::vector<std::pair<std::string, int64_t>> commonest_ops(const onnx::Model& model) {
  const std::map<std::string, int64_t> counts = op_counts(model);
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, int64_t>::second);
  return sorted;
}

Parameters parameters_of(const onnx::Graph& graph) {
  Parameters sum;
  add_parameters(graph, sum);
  return sum;
}

std::string magnitude_text(int64_t count) {
  if (count < 1000) return std::to_string(count);
  std::string_view prefixes = "kMGTPE";
  double value = static_cast<double>(count) / 1000;
  while (value >= 999.5) {
    value /= 1000;
    prefixes.remove_prefix(1);
  }
  return fmt::format("{:.3g} {}", value, prefixes[0]);
}

std::vector<std::vector<std::string>> model_rows(const onnx::Model& model) {
  std::string opsets;
  for (const auto& [domain, version] : model.opsets)
    opsets += fmt::format("{}{} {}", opsets.empty() ? "" : ", ", domain_name(domain), version);
  const int64_t inner = inner_nodes(model.graph);
  const Parameters parameters = parameters_of(model.graph);
  return {{"Producer", model.producer.empty()
                           ? "unknown"
                           : model.producer + (model.producer_version.empty() ? "" : " ") + model.producer_version},
          {"Opsets", opsets},
          {"Nodes",
           std::to_string(model.graph.nodes.size()) + (inner > 0 ? fmt::format(", and {} in subgraphs", inner) : "")},
          {"Parameters", fmt::format("{} ({})", magnitude_text(parameters.count), size_text(parameters.bytes))}};
}

Cost cost_of(const Blueprint& blueprint, const view::Trace& trace, const RuntimeOptions& options) {
  const std::unique_ptr<Target> target = make_target(options);
  WeightStore weights(*target);
  const bool dynamic = !std::ranges::all_of(trace.inputs, &onnx::InputSpec::fixed) || !trace.asker.empty();
  const Planner planner(*target, weights, target->precision_for(blueprint.options.precision.value_or(Precision::kFp32)),
                        dynamic);
  Cost cost{target->traits().device};
  onnx::Lowering lowering(*blueprint.model, trace.inputs);
  for (size_t stage = 0; stage <= trace.answers.size(); ++stage) {
    const Schedule schedule = planner.schedule(lowering.next(stage == 0 ? Tensors() : trace.answers[stage - 1]).graph);
    for (const Step& step : schedule.steps) {
      const std::string_view op = step.op.name();
      if (op == "Conv" || op == "MatMul" || op == "Attention") cost.flops += flops(step);
      if (candidates(*target, step, {dynamic})[0].on_host)
        cost.fallbacks.push_back(
            {std::string(op), to_string(TensorType{step.outputs[0].dtype, step.outputs[0].shape()}), step.origins});
    }
  }
  return cost;
}

}  // namespace planish::cli
