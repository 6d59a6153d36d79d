#include "engine/scheduler.h"

#include <gtest/gtest.h>

#include <cstring>

#include "backend/columns.h"
#include "backend/reference_tactic.h"
#include "backend/runner.h"
#include "backend/weight_store.h"
#include "cpu/target.h"
#include "ir/ops/concat.h"
#include "ir/ops/conv.h"
#include "ir/ops/pool.h"
#include "passes/optimize.h"
#include "support/graphs.h"
#include "support/tensors.h"

namespace planish {
namespace {

using testing::conv;
using testing::silu;

constexpr int64_t kAlignment = 16;  // A GPU's.

void expect_promises_kept(const Step& step) {
  const bool is_conv = step.op.as<Conv>() != nullptr;
  if (!is_conv && !step.op.as<Pool>()) return;
  std::vector<Operand> pixels = step.outputs;
  if (!is_conv || step.inputs[0].shape()[1] > kStemChannels) {
    pixels.push_back(step.inputs[0]);
    EXPECT_TRUE(!is_conv || step.inputs[0].dtype == activation_type(step.precision)) << signature(step);
  }
  for (const Operand& operand : pixels) {
    const int64_t pitch = operand.layout.pixel_pitch().value_or(1);
    EXPECT_EQ((pitch | operand.layout.offset) * size_of(operand.dtype) % kAlignment, 0) << signature(step);
  }
}

// Runs the references over the planned memory, and compares with the graph as it was.
Schedule checked_schedule(Graph& graph, Precision precision) {
  const std::vector<Tensor> inputs = testing::random_inputs(graph);
  const std::vector<Tensor> expected = interpret(graph, inputs);
  optimize(graph);
  Schedule schedule = make_schedule(graph, precision, kAlignment, [](Schedule& own) { join_columns(own.steps); });

  const std::unique_ptr<Target> target = make_cpu_target(1);
  WeightStore weights(*target);
  std::vector<PreparedStep> steps;
  for (const Step& step : schedule.steps) {
    expect_promises_kept(step);
    steps.emplace_back(step, reference_tactic(step), weights);
  }
  std::vector<Tensor> tensors = inputs;
  for (const TensorType& type : schedule.outputs) std::memset(tensors.emplace_back(type).data(), 0xff, type.bytes());
  std::vector<std::byte*> boundary(tensors.size());
  std::transform(tensors.begin(), tensors.end(), boundary.begin(), [](const Tensor& x) { return x.data(); });
  const Memory arena = target->allocate(schedule.arena_bytes);
  std::memset(arena.get(), 0xff, schedule.arena_bytes);
  const std::unique_ptr<Queue> queue = target->make_queue();
  Runner runner(schedule, steps, *queue);
  runner.bind(boundary, arena.get());
  runner.enqueue();
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_LT(testing::relative_error(tensors[inputs.size() + i], expected[i]),
              precision == Precision::kFp32 ? 1e-5 : 1e-2)
        << to_string(graph);
  return schedule;
}

std::string ops_of(const Schedule& schedule) {
  std::string ops;
  for (const Step& step : schedule.steps) ops += (ops.empty() ? "" : " ") + std::string(step.op.name());
  return ops;
}

struct Scheduler : ::testing::Test {
  Graph graph;
  Value* x = graph.add_input("x", {DType::kFloat32, {2, 3, 5, 7}});
  Value* rows_of(Value* y) { return transpose(graph, y, std::array{0, 2, 3, 1}); }
};

TEST(Columns, BoxDecodingIsOneStepUnlessItsColumnsAreShuffled) {
  for (const int64_t sizes_from : {2, 4}) {
    Graph graph;
    Value* maps =
        reshape(graph, conv(graph, graph.add_input("x", {DType::kFloat32, {2, 4, 5, 7}}), 33), {2, 3, 11, 5, 7});
    Value* rows = transpose(graph, maps, std::array{0, 1, 3, 4, 2});
    Value* centres = testing::apply(graph, Fn::kAdd, {slice(graph, rows, 4, 0, 2), testing::weights(graph, {5, 7, 2})});
    Value* sizes =
        testing::apply(graph, Fn::kMul, {slice(graph, rows, 4, sizes_from, 2), testing::weights(graph, {3, 1, 1, 2})});
    graph.add_output(graph.add(Concat{4}, {centres, sizes, slice(graph, rows, 4, 4, 7)}));
    EXPECT_EQ(ops_of(checked_schedule(graph, Precision::kFp32)),
              sizes_from == 2 ? "Conv Pointwise" : "Conv Pointwise Pointwise Pointwise");
  }
}

TEST_F(Scheduler, SplitAndConcatAreOffsets) {
  Value* both = silu(graph, conv(graph, x, 32));
  Value* a = slice(graph, both, 1, 0, 16);
  Value* b = slice(graph, both, 1, 16, 16);
  Value* c = testing::apply(graph, Fn::kAdd, {b, silu(graph, conv(graph, b, 16, 3))});
  graph.add_output(rows_of(conv(graph, graph.add(Concat{1}, {a, b, c}), 8)));
  const Schedule schedule = checked_schedule(graph, Precision::kFp16);
  EXPECT_EQ(ops_of(schedule), "Conv Conv Conv");
  EXPECT_LE(schedule.arena_bytes, 2 * 35 * 48 * 2 + 128);
}

TEST_F(Scheduler, UpsamplingIsOneCopy) {
  Value* large = testing::upsample(graph, conv(graph, x, 8));
  graph.add_output(rows_of(conv(graph, graph.add(Concat{1}, {large, conv(graph, large, 8)}), 8)));
  EXPECT_EQ(ops_of(checked_schedule(graph, Precision::kFp16)), "Conv Pointwise Conv Conv");
}

TEST_F(Scheduler, OnlyTensorsBetweenMatrixOpsAreNarrow) {
  graph.add_output(conv(graph, silu(graph, conv(graph, x, 8)), 5));
  const Schedule schedule = checked_schedule(graph, Precision::kFp16);
  ASSERT_EQ(ops_of(schedule), "Conv Conv Pointwise");
  EXPECT_EQ(schedule.steps[0].inputs[0].dtype, DType::kFloat32);
  EXPECT_EQ(schedule.steps[0].outputs[0].dtype, DType::kFloat16);
  EXPECT_EQ(schedule.steps[1].outputs[0].dtype, DType::kFloat32);
}

TEST_F(Scheduler, AChainNeedsTwoBuffers) {
  Value* y = x;
  for (int i = 0; i < 10; ++i) y = conv(graph, y, 32);
  graph.add_output(rows_of(y));
  EXPECT_EQ(checked_schedule(graph, Precision::kFp32).arena_bytes, 2 * (2 * 35 * 32 * 4));
}

TEST_F(Scheduler, AnOutputMayBeAnInputAConstantOrARepeat) {
  Value* y = conv(graph, x, 8);
  for (Value* output : {x, testing::weights(graph, {3}), y, y}) graph.add_output(output);
  EXPECT_EQ(checked_schedule(graph, Precision::kFp32).steps.size(), 5);
}

TEST_F(Scheduler, ThousandsOfViewsInARowDoNotOverflowTheStack) {
  Value* y = x;
  for (int i = 0; i < 15000; ++i) y = transpose(graph, reshape(graph, y, {14, 15}), std::array{1, 0});
  graph.add_output(y);
  EXPECT_LE(checked_schedule(graph, Precision::kFp32).steps.size(), 15000);
}

TEST(RandomSchedules, KeepTheirResults) {
  for (uint32_t seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    Graph graph = testing::random_graph(seed);
    checked_schedule(graph, seed % 2 == 0 ? Precision::kFp32 : Precision::kFp16);
  }
}

}  // namespace
}  // namespace planish
