#include "passes/optimize.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ir/ops/concat.h"
#include "ir/ops/conv.h"
#include "ir/ops/quantize.h"
#include "support/graphs.h"
#include "support/tensors.h"

namespace planish {
namespace {

using testing::apply;
using testing::conv;
using testing::silu;
using testing::weights;

// The ops that are left, views aside. The results must not have changed.
std::string optimized(Graph& graph, const Quantization& quantization = {}) {
  const std::vector<Tensor> inputs = testing::random_inputs(graph);
  const std::vector<Tensor> expected = interpret(graph, inputs);
  optimize(graph, quantization);
  const std::vector<Tensor> found = interpret(graph, inputs);
  for (size_t i = 0; i < found.size(); ++i)
    EXPECT_LT(testing::relative_error(found[i], expected[i]), 1e-5) << to_string(graph);
  std::string ops;
  for (const Node* node : graph.sorted_nodes())
    if (node->op.name() != "View") ops += (ops.empty() ? "" : " ") + std::string(node->op.name());
  return ops;
}

struct Optimize : ::testing::Test {
  Graph graph;
  Value* x = graph.add_input("x", {DType::kFloat32, {2, 16, 5, 7}});
};

TEST_F(Optimize, BatchNormGoesIntoTheWeights) {
  Value* scaled = apply(graph, Fn::kMul, {conv(graph, x, 8), weights(graph, {8, 1, 1})});
  graph.add_output(silu(graph, apply(graph, Fn::kSub, {weights(graph, {1, 8, 1, 1}), scaled})));
  ASSERT_EQ(optimized(graph), "Conv");
  EXPECT_EQ(to_string(graph.sorted_nodes()[0]->op.as<Conv>()->epilogue.value_or(Expr{})), "input:float32 0; silu %0");
}

TEST_F(Optimize, AScaleAlongAnotherAxisStaysInTheEpilogue) {
  graph.add_output(apply(graph, Fn::kMul, {conv(graph, x, 7), weights(graph, {7})}));
  ASSERT_EQ(optimized(graph), "Conv");
  EXPECT_EQ(graph.sorted_nodes()[0]->inputs.size(), 4);
}

TEST_F(Optimize, AScaleFarFromOneStaysInTheEpilogue) {
  for (const double scale : {1000.0, 1.0 / 255, double{INFINITY}})
    graph.add_output(pointwise(graph, {conv(graph, x, 7)}, [&](std::span<const Term> in) { return in[0] * scale; }));
  ASSERT_EQ(optimized(graph), "Conv Conv Conv");
  for (const Node* node : graph.sorted_nodes()) EXPECT_TRUE(node->op.as<Conv>()->epilogue);
}

TEST(Integers, AZeroIsSubtractedOrElsePaddedWithAndFolded) {
  for (const bool subtracts : {true, false}) {
    Graph graph;
    const Quantizer quantizer = {DType::kUint8, 0.01F, 90};
    Value* x = graph.add(Quantize{quantizer}, {graph.add_input("x", {DType::kFloat32, {2, 16, 5, 7}})});
    const Tensor grid = testing::random_tensor({DType::kFloat32, {8, 16, 3, 3}}, 1, 100).cast(DType::kInt8);
    const Window window = {{3, 3}, {1, 1}, {1, 1}, {1, 0}, {2, 1}};
    graph.add_output(
        graph.add(Conv{window}, {graph.add(Dequantize{quantizer}, {x}),
                                 graph.add_constant(Constant(grid.cast(DType::kFloat32))), weights(graph, {8})}));
    EXPECT_EQ(optimized(graph, {.support = {.convs = true, .subtracts_zero = subtracts}}),
              subtracts ? "Pointwise Conv" : "Pointwise Concat Concat Conv");
    const Node* integers = graph.sorted_nodes().back();
    EXPECT_EQ(integers->inputs[0]->dtype(), DType::kUint8);
    EXPECT_EQ(integers->op.as<Conv>()->zero, subtracts ? 90 : 0);
  }
}

TEST_F(Optimize, AJumpIsNoEpilogue) {
  graph.add_output(apply(graph, Fn::kFloor, {conv(graph, x, 7)}));
  EXPECT_EQ(optimized(graph), "Conv Pointwise");
}

TEST_F(Optimize, ACastToIntegersIsAJump) {
  const auto truncated = [](std::span<const Term> in) { return cast(cast(in[0], DType::kInt32), DType::kFloat32); };
  graph.add_output(pointwise(graph, {conv(graph, x, 7)}, truncated));
  EXPECT_EQ(optimized(graph), "Conv Pointwise");
}

TEST_F(Optimize, WhatReadsAnEmptyTensorAndAConstantFolds) {
  Value* joined = graph.add(Concat{2}, {slice(graph, x, 2, 0, 0), weights(graph, x->shape())});
  graph.add_output(apply(graph, Fn::kNeg, {joined}));
  graph.add_output(conv(graph, graph.add(Concat{3}, {joined, joined}), 5));
  EXPECT_EQ(optimized(graph), "");
}

TEST_F(Optimize, AResidualJoinsTheEpilogueWithItsNames) {
  graph.set_origin({"conv"}, 0);
  Value* y = conv(graph, x, 16, 3);
  graph.set_origin({"add"}, 1);
  graph.add_output(apply(graph, Fn::kAdd, {x, silu(graph, y)}));
  ASSERT_EQ(optimized(graph), "Conv");
  EXPECT_EQ(graph.sorted_nodes()[0]->origins, (std::vector<std::string>{"conv", "add"}));
}

TEST_F(Optimize, AResultThatIsAlsoAnOutputKeepsItsValue) {
  Value* y = conv(graph, x, 16);
  graph.add_output(y);
  graph.add_output(silu(graph, y));
  EXPECT_EQ(optimized(graph), "Conv Pointwise");
}

TEST_F(Optimize, SiblingsMergeOnlyIfAlike) {
  for (const int64_t filters : {16, 32}) graph.add_output(silu(graph, conv(graph, x, filters)));
  graph.add_output(conv(graph, x, 16));
  EXPECT_EQ(optimized(graph), "Conv Conv");
}

TEST_F(Optimize, ProjectionsOfOneTensorMerge) {
  Value* rows = reshape(graph, x, {2, 35, 16});
  for (int i = 0; i < 3; ++i) graph.add_output(testing::linear(graph, rows, 16));
  EXPECT_EQ(optimized(graph), "Conv");
}

TEST_F(Optimize, AResidualCrossesTheViewOfAProduct) {
  Value* product = testing::linear(graph, transpose(graph, x, std::array{0, 2, 3, 1}), 16);
  Value* scaled =
      apply(graph, Fn::kMul, {transpose(graph, product, std::array{0, 3, 1, 2}), weights(graph, {16, 1, 1})});
  graph.add_output(apply(graph, Fn::kAdd, {x, scaled}));
  EXPECT_EQ(optimized(graph), "Conv");
}

TEST_F(Optimize, OnlyZeroPaddingFolds) {
  for (const double value : {0, 1}) {
    Value* border = filled(graph, {DType::kFloat32, {2, 16, 1, 7}}, value);
    graph.add_output(conv(graph, graph.add(Concat{2}, {x, border}), 5, 3, 2));
  }
  EXPECT_EQ(optimized(graph), "Concat Conv Conv");
}

TEST_F(Optimize, AnActivationCrossesViewsAndConcat) {
  const auto head = [&](int64_t kernel) {
    return reshape(graph, transpose(graph, conv(graph, x, 6, kernel), std::array{0, 2, 3, 1}), {2, 70, 3});
  };
  graph.add_output(apply(graph, Fn::kSigmoid, {graph.add(Concat{1}, {head(1), head(3)})}));
  EXPECT_EQ(optimized(graph), "Conv Conv Concat");
}

TEST_F(Optimize, AnExpressionFollowsItsSlices) {
  Value* s = apply(graph, Fn::kSigmoid, {x});
  graph.add_output(apply(graph, Fn::kAdd, {slice(graph, s, 1, 0, 8), slice(graph, s, 1, 8, 8)}));
  EXPECT_EQ(optimized(graph), "Pointwise");
}

TEST(RandomGraphs, KeepTheirResults) {
  for (uint32_t seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    Graph graph = testing::random_graph(seed);
    optimized(graph);
  }
}

}  // namespace
}  // namespace planish
