#include "accuracy/rewrites.h"

#include <algorithm>

namespace planish::accuracy {
namespace {

// `attempt` makes a stage's rewrites up to a limit, and returns the error after them.
std::optional<WrongRewrite> bisect(const std::function<double(Rewrites&)>& attempt, double tolerance) {
  Rewrites all;
  if (attempt(all) <= tolerance) return std::nullopt;
  std::optional<WrongRewrite> earliest;
  for (int64_t right = 0, wrong = all.count + 1; wrong - right > 1;) {
    Rewrites some{.limit = (right + wrong) / 2};
    const double error = attempt(some);
    (error <= tolerance ? right : wrong) = some.limit;
    if (error > tolerance) earliest = {std::string(some.last_rule), some.last_nodes, error};
  }
  return earliest;
}

}  // namespace

std::optional<WrongRewrite> find_wrong_rewrite(onnx::Lowering lowering, Tensors inputs, double tolerance,
                                               const Optimizer& optimizer) {
  std::vector<Tensor> slots(inputs.begin(), inputs.end());
  const auto at = [&](const std::vector<int>& numbers) {
    std::vector<Tensor> tensors;
    for (const int number : numbers) tensors.push_back(slots.at(number));
    return tensors;
  };
  for (std::vector<Tensor> answers;;) {
    const onnx::Lowering before = lowering;
    const onnx::Stage stage = lowering.next(answers);
    const std::vector<Tensor> given = at(stage.input_slots);
    const std::vector<Tensor> expected = interpret(stage.graph, given);
    const auto attempt = [&](Rewrites& rewrites) {
      Graph graph = onnx::Lowering(before).next(answers).graph;
      optimizer(graph, rewrites);
      const std::vector<Tensor> found = interpret(graph, given);
      double error = 0;
      for (size_t i = 0; i < found.size(); ++i) error = std::max(error, deviation_of(found[i], expected[i]).error);
      return error;
    };
    if (std::optional<WrongRewrite> wrong = bisect(attempt, tolerance); wrong || stage.last()) return wrong;
    slots.insert(slots.end(), expected.begin(), expected.end());
    answers = at(stage.questions);
  }
}

}  // namespace planish::accuracy
