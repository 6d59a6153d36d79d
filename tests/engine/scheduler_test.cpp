#include "engine/scheduler.h"

#include <gtest/gtest.h>

#include <cstring>

#include "backend/columns.h"
#include "backend/reference_tactic.h"
#include "backend/row_conv.h"
#include "backend/runner.h"
#include "backend/weight_store.h"
#include "cpu/target.h"
#include "ir/ops/concat.h"
#include "ir/ops/conv.h"
#include "ir/ops/pointwise.h"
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
  if (is_conv && step.op.as<Conv>()->row_width != 0) pixels.clear();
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
Schedule checked_schedule(Graph& graph, Precision precision, bool writes_rows = false) {
  const std::vector<Tensor> inputs = testing::random_inputs(graph);
  const std::vector<Tensor> expected = interpret(graph, inputs);
  optimize(graph);
  Schedule schedule = make_schedule(graph, precision, kAlignment, [&](Schedule& own) {
    join_columns(own.steps);
    if (writes_rows) join_row_convs(own, [](const Step&) { return true; });
  });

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

Operand columns(int buffer, int64_t first, int64_t count) {
  return {.layout = Layout::dense({5, 9}).sliced(1, first, count), .buffer = buffer};
}

Step copy(int from, int to, int64_t first, int64_t count) {
  return {Pointwise{Expr::identity(DType::kFloat32)}, {columns(from, first, count)}, {columns(to, first, count)}};
}

TEST(Columns, AStepTakesAtMostFourPartsAndOnlyThoseThatFit) {
  for (const Shape& starts : {Shape{0, 1, 2, 3, 4, 5, 6, 7}, Shape{0, 1, 2, 4, 5, 6}}) {
    std::vector<Step> steps;
    for (const int64_t start : starts) steps.push_back(copy(0, 1, start, 1));
    join_columns(steps);
    EXPECT_EQ(steps.size(), 2) << to_string(starts);
  }
}

TEST(Columns, PartsWaitForEachOtherUnlessTheirRowsAreReadMeanwhile) {
  for (const int read : {0, 1}) {
    std::vector<Step> steps = {copy(0, 1, 0, 2), copy(read, 2, 0, 2), copy(0, 1, 2, 7)};
    join_columns(steps);
    EXPECT_EQ(steps.size(), read == 0 ? 2 : 3);
    EXPECT_EQ(steps.back().outputs[0].layout, (read == 0 ? columns(1, 0, 9) : columns(1, 2, 7)).layout);
  }
}

// [N,33,H,W] as [N,3,H,W,11].
Value* boxes_of(Graph& graph, Value* maps) {
  const Shape shape = maps->shape();
  return transpose(graph, reshape(graph, maps, {shape[0], 3, 11, shape[2], shape[3]}), std::array{0, 1, 3, 4, 2});
}

TEST(RowConv, HeadsDecodeTheirOwnBoxes) {
  for (const Shape& input : {Shape{2, 8, 5, 7}, Shape{1, 8, 1, 3}, Shape{1, 8, 1, 1}}) {
    Graph graph;
    Value* x = graph.add_input("x", {DType::kFloat32, input});
    std::vector<Value*> levels;
    for (const int64_t kernel : {1, 3}) {
      Value* rows = testing::apply(graph, Fn::kSigmoid, {boxes_of(graph, conv(graph, x, 33, kernel))});
      Value* grid = testing::weights(graph, {input[2], input[3], 2});
      Value* centres = testing::apply(graph, Fn::kAdd, {slice(graph, rows, 4, 0, 2), grid});
      Value* sizes =
          testing::apply(graph, Fn::kMul, {slice(graph, rows, 4, 2, 2), testing::weights(graph, {3, 1, 1, 2})});
      Value* decoded = graph.add(Concat{4}, {centres, sizes, slice(graph, rows, 4, 4, 7)});
      levels.push_back(reshape(graph, decoded, {input[0], 3 * input[2] * input[3], 11}));
    }
    graph.add_output(graph.add(Concat{1}, levels));
    EXPECT_EQ(ops_of(checked_schedule(graph, Precision::kFp16, true)), "Pointwise Conv Conv") << to_string(input);
  }
}

TEST(RowConv, PlanesAreJoinedAtAnySize) {
  for (const Shape& input : {Shape{2, 8, 5, 1}, Shape{2, 8, 1, 5}, Shape{2, 8, 5}}) {
    Graph graph;
    Shape filter(input.size(), 1);
    filter[0] = 5;
    filter[1] = 8;
    graph.add_output(graph.add(Conv{Window::unit(static_cast<int>(input.size()) - 2)},
                               {graph.add_input("x", {DType::kFloat32, input}), testing::weights(graph, filter),
                                testing::weights(graph, {5})}));
    EXPECT_EQ(ops_of(checked_schedule(graph, Precision::kFp16, true)), "Pointwise Conv") << to_string(input);
  }
}

TEST(RowConv, NeedsOneReaderThatWritesTheWholeResultInRuns) {
  const auto steps_behind = [](const std::function<Value*(Graph&, Value*)>& tail, Precision precision) {
    Graph graph;
    graph.add_output(tail(graph, conv(graph, graph.add_input("x", {DType::kFloat32, {2, 8, 5, 7}}), 33)));
    const std::string ops = ops_of(checked_schedule(graph, precision, true));
    return ops.substr(ops.find("Conv"));
  };
  EXPECT_EQ(steps_behind(boxes_of, Precision::kTf32), "Conv");
  EXPECT_EQ(steps_behind([](Graph&, Value* y) { return y; }, Precision::kTf32), "Conv");
  EXPECT_EQ(steps_behind(boxes_of, Precision::kFp32), "Conv Pointwise");
  const std::function<Value*(Graph&, Value*)> apart[] = {
      [](Graph& graph, Value* y) { return slice(graph, boxes_of(graph, y), 4, 0, 10); },
      [](Graph& graph, Value* y) { return slice(graph, boxes_of(graph, y), 3, 0, 6); },
      [](Graph& graph, Value* y) {
        return transpose(graph, reshape(graph, y, {2, 11, 3, 35}), std::array{0, 1, 3, 2});
      },
      [](Graph& graph, Value* y) { return testing::apply(graph, Fn::kSin, {boxes_of(graph, y)}); },
      [](Graph& graph, Value* y) {
        return transpose(graph, reshape(graph, y, {2, 3, 11, 35}), std::array{0, 3, 2, 1});
      }};
  for (const auto& tail : apart) EXPECT_EQ(steps_behind(tail, Precision::kTf32), "Conv Pointwise") << &tail - apart;
  const auto twice = [](Graph& graph, Value* y) {
    graph.add_output(y);
    return boxes_of(graph, y);
  };
  EXPECT_EQ(steps_behind(twice, Precision::kTf32), "Conv Pointwise Pointwise");
  const auto raw_too = [](Graph& graph, Value* y) {
    Value* boxes = boxes_of(graph, y);
    graph.add_output(boxes);
    return testing::apply(graph, Fn::kSigmoid, {boxes});
  };
  EXPECT_EQ(steps_behind(raw_too, Precision::kTf32), "Conv Pointwise");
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
