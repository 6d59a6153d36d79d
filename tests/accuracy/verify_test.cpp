#include <gmock/gmock.h>

#include <cmath>

#include "accuracy/rewrites.h"
#include "accuracy/sensitivity.h"
#include "accuracy/trace.h"
#include "backend/reference_tactic.h"
#include "cpu/target.h"
#include "import/models.h"
#include "ir/ops/matmul.h"
#include "passes/rewrite.h"
#include "support/graphs.h"

namespace planish::accuracy {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using Cause = Finding::Cause;

Tensor row_of(std::vector<double> values, DType dtype = DType::kFloat32) {
  return Tensor::from_doubles({dtype, {std::ssize(values)}}, values);
}

TEST(Budget, FindsTheFewestEvenIfSomeLargerCountsFail) {
  for (size_t least = 0; least <= 50; ++least)
    EXPECT_EQ(fewest_that_hold(50, [&](size_t count) { return count >= least; }), least);
  EXPECT_EQ(fewest_that_hold(50, [](size_t count) { return count == 3 || count > 40; }), 3);
  EXPECT_EQ(fewest_that_hold(50, [](size_t) { return false; }), std::nullopt);
}

TEST(Deviation, CountsWhatIsNotFiniteApart) {
  EXPECT_DOUBLE_EQ(deviation_of(row_of({3, 5, -INFINITY}), row_of({3, 4, -INFINITY})).error, 0.2);
  EXPECT_EQ(deviation_of(row_of({1, INFINITY}), row_of({1, 7e4})).not_finite, 1);
  EXPECT_FALSE(deviation_of(row_of({1, 2}), row_of({1, NAN})).within(1));
  EXPECT_FALSE(deviation_of(row_of({1, NAN}), row_of({1, NAN})).within(1));
  EXPECT_FALSE(deviation_of(row_of({1}), row_of({1, 1})).within(1));
  EXPECT_TRUE(deviation_of(row_of({}), row_of({})).within(0));
  EXPECT_EQ(deviation_of(row_of({900, 2, 3, 4}, DType::kInt64), row_of({901, 2, 3, 4}, DType::kInt64)).error, 0.25);
}

class SpoiltKernel final : public Kernel {
 public:
  explicit SpoiltKernel(std::shared_ptr<const Kernel> right) : right_(std::move(right)) {}
  void run(Queue& queue, const Launch& launch) const override {
    right_->run(queue, launch);
    queue.fill(launch.outputs[0], 0x55, 16);
  }

 private:
  std::shared_ptr<const Kernel> right_;
};

// Stores activations narrow, as a GPU does, and runs the references on them.
class NarrowTarget final : public Target {
 public:
  std::string spoilt;  // The node whose kernel is wrong.

  const TargetTraits& traits() const override { return traits_; }
  Precision precision_for(Precision wanted) const override { return wanted; }
  std::vector<Tactic> tactics(const Step& step, const TacticQuery& /*query*/) const override {
    Tactic tactic{.name = "plain", .packed_inputs = ~0U, .prepare = reference_tactic(step).prepare};
    if (std::ranges::count(step.origins, spoilt) > 0)
      tactic.prepare = [right = tactic.prepare](WeightStore& weights) {
        return std::make_shared<const SpoiltKernel>(right(weights));
      };
    return {tactic};
  }
  Memory allocate(int64_t bytes) override { return cpu_->allocate(bytes); }
  Memory adopt(const Tensor& tensor) override { return cpu_->adopt(tensor); }
  std::unique_ptr<Queue> make_queue() override { return cpu_->make_queue(); }

 private:
  std::unique_ptr<Target> cpu_ = make_cpu_target(1);
  TargetTraits traits_{.device = "cpu", .pixel_alignment = 16, .host_memory = true};
};

std::vector<Finding> trace(Target& target, Graph graph, const Precisions& precisions, TraceOptions options) {
  std::vector<Tracer::Twin> inputs;
  for (const Tensor& input : testing::random_inputs(graph)) inputs.push_back({input, input});
  WeightStore weights(target);
  Tracer tracer(target, options);
  tracer.run(*Planner(target, weights, precisions, false).tune(std::move(graph), false, {}), inputs);
  return tracer.findings();
}

// Products named "a" to "d", whose weights have these scales.
Graph chain(const std::array<double, 4>& scales) {
  Graph graph;
  Value* x = graph.add_input("x", {DType::kFloat32, {24, 16}});
  for (int i = 0; i < 4; ++i) {
    graph.set_origin({std::string(1, static_cast<char>('a' + i))}, i);
    x = testing::apply(
        graph, Fn::kAbs,
        {graph.add(MatMul{}, {x, testing::weights(graph, {16, 16}, scales[i]), testing::weights(graph, {16}, 0)})});
  }
  graph.add_output(x);
  return graph;
}

TEST(Trace, NamesTheLayerThatOverflows) {
  NarrowTarget target;
  const std::vector<Finding> found = trace(target, chain({1e3, 1e3, 1e-3, 1e-3}), Precision::kFp16, {1e-2, 1e-2});
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].cause, Cause::kOverflow);
  EXPECT_THAT(found[0].layer.nodes, ElementsAre("b"));
  EXPECT_GT(found[0].deviation.largest_expected, 65504);
  EXPECT_TRUE(trace(target, chain({1e3, 1e3, 1e-3, 1e-3}), Precision::kBf16, {5e-2, 5e-2, true}).empty());
}

TEST(Precisions, WhatIsKeptWideDoesNotOverflow) {
  NarrowTarget target;
  const auto findings = [&](const BuildOptions& options) {
    return trace(target, chain({1e3, 1e3, 1e-3, 1e-3}), {target, Precision::kFp16, options}, {1e-2, 1e-2, true});
  };
  EXPECT_TRUE(findings({.overflows = {.results = {"b"}, .factors = {"c"}}}).empty());
  EXPECT_TRUE(findings({.layer_precisions = {{"[bc]", Precision::kFp32}}}).empty());
  EXPECT_THAT(findings({.overflows = {.results = {"b"}}}).at(0).layer.nodes, ElementsAre("c"));
  EXPECT_THAT(
      findings({.layer_precisions = {{"*", Precision::kFp32}, {"b", Precision::kFp16}, {"c", Precision::kFp16}}})
          .at(0)
          .layer.nodes,
      ElementsAre("b"));
}

TEST(Precisions, AWideLayerTouchesNothingNarrow) {
  NarrowTarget target;
  WeightStore weights(target);
  const Precisions mixed(target, Precision::kFp16, {.layer_precisions = {{"*[0369]", Precision::kFp32}}});
  std::map<Precision, int> seen;
  for (uint32_t seed = 0; seed < 60; ++seed) {
    EXPECT_TRUE(trace(target, testing::random_graph(seed), mixed, {0.1, 1e-2, true}).empty()) << seed;
    for (const Step& step : Planner(target, weights, mixed, false).schedule(testing::random_graph(seed)).steps) {
      if (step.op.name() == "Pointwise") continue;  // It converts.
      ++seen[step.precision];
      for (const std::vector<Operand>* operands : {&step.inputs, &step.outputs})
        for (const Operand& operand : *operands)
          EXPECT_TRUE(step.precision == Precision::kFp16 || operand.dtype != DType::kFloat16) << signature(step);
    }
  }
  EXPECT_GT(seen[Precision::kFp32], 20);
  EXPECT_GT(seen[Precision::kFp16], 20);
}

TEST(Trace, TellsAWrongTacticFromRounding) {
  NarrowTarget target;
  target.spoilt = "c";
  const std::vector<Finding> wrong = trace(target, chain({1, 1, 1, 1}), Precision::kFp16, {1e-2, 1e-2});
  ASSERT_EQ(wrong.size(), 1);
  EXPECT_EQ(wrong[0].cause, Cause::kTactic);
  EXPECT_THAT(wrong[0].layer.nodes, ElementsAre("c"));

  const std::vector<Finding> both = trace(target, chain({1, 1, 1, 1}), Precision::kFp16, {1e-6, 1e-2, true});
  ASSERT_EQ(both.size(), 2);
  EXPECT_EQ(both[0].cause, Cause::kRounding);
  EXPECT_EQ(both[1].cause, Cause::kTactic);
  EXPECT_THAT(both[1].layer.nodes, ElementsAre("c"));
}

TEST(Trace, FindsNothingInRightEngines) {
  const std::unique_ptr<Target> cpu = make_cpu_target(1);
  for (uint32_t seed = 0; seed < 60; ++seed)
    EXPECT_TRUE(trace(*cpu, testing::random_graph(seed), Precision::kFp32, {1e-3, 1e-4, true}).empty()) << seed;
}

// Takes away Neg, which is right only where the sign is lost anyway.
Value* drop_negation(Patch& /*patch*/, Node& node) {
  return node.origins[0].starts_with("Neg") ? node.inputs[0] : nullptr;
}

TEST(Bisect, NamesTheRewriteThatChangesTheResult) {
  using namespace planish::testing;
  const onnx::Model model =
      model_of(graph_of({"x"},
                        {node("Neg", {"x"}, {"a"}), node("Abs", {"a"}, {"b"}), node("Neg", {"b"}, {"c"}),
                         node("Exp", {"c"}, {"d"}), node("Neg", {"d"}, {"e"}), node("Cos", {"e"}, {"y"})},
                        {"y"}));
  const std::array inputs = {row_of({0.5, -1, 2})};
  const onnx::Lowering lowering(model, std::array{onnx::InputSpec{inputs[0].type()}});
  const auto wrong = find_wrong_rewrite(lowering, inputs, 1e-4, [](Graph& graph, Rewrites& rewrites) {
    apply_rules(graph, std::array{Rule{"drop_negation", drop_negation}}, rewrites);
  });
  ASSERT_TRUE(wrong);
  EXPECT_EQ(wrong->rule, "drop_negation");
  EXPECT_THAT(wrong->nodes, Contains("Neg_c"));
  EXPECT_FALSE(
      find_wrong_rewrite(lowering, inputs, 1e-4, [](Graph& graph, Rewrites& rewrites) { optimize(graph, rewrites); }));
}

}  // namespace
}  // namespace planish::accuracy
