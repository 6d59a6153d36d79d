#include "import/onnx/lower.h"

#include <cstdlib>
#include <filesystem>

#include "import/models.h"
#include "import/onnx/registry.h"

namespace planish::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

std::vector<onnx::InputSpec> specs(const std::vector<Shape>& shapes, bool fixed = true) {
  std::vector<onnx::InputSpec> inputs;
  inputs.reserve(shapes.size());
  for (const Shape& shape : shapes) inputs.push_back({{DType::kFloat32, shape}, fixed});
  return inputs;
}

Names ops_of(const Graph& graph) {
  Names ops;
  for (const Node* each : graph.sorted_nodes()) ops.emplace_back(each->op.name());
  return ops;
}

Tensor count_of(int64_t value) { return Tensor::from_integers({DType::kInt64, {}}, {&value, 1}); }

TEST(Lower, NeverReadsALargeWeight) {
  int reads = 0;
  const auto weight = [&](const Shape& shape) {
    const TensorType type{DType::kFloat32, shape};
    return Constant(type, Digest::of(to_string(shape)), [&reads, type] {
      ++reads;
      return Tensor::zeros(type);
    });
  };
  const onnx::Model model = model_of(
      graph_of({"x"},
               {node("ConvTranspose", {"x", "w"}, {"a"}, {{"strides", Shape{2}}}),
                node("BatchNormalization", {"a", "v", "v", "v", "v"}, {"b"}), node("GlobalMaxPool", {"b"}, {"c"}),
                node("Flatten", {"c"}, {"d"}), node("Gemm", {"d", "m", "v"}, {"y"}, {{"transB", int64_t{1}}})},
               {"y"}, {{"w", weight({3, 100, 2})}, {"v", weight({100})}, {"m", weight({100, 100})}}));
  const Graph graph = onnx::lower(model, specs({{1, 3, 8}}));
  EXPECT_EQ(reads, 0);
  EXPECT_EQ(graph.outputs()[0]->name, "y");
  const Node* product = graph.outputs()[0]->producer;
  EXPECT_THAT(product->origins, ElementsAre("Gemm_y"));
  EXPECT_EQ(product->inputs[1]->constant->id(),
            onnx::lower(model, specs({{2, 3, 9}})).outputs()[0]->producer->inputs[1]->constant->id());
}

TEST(Lower, WhatFollowsFromAVaryingShapeIsNotFixed) {
  const onnx::Model model =
      model_of(graph_of({"x"}, {node("Shape", {"x"}, {"s"}), node("Gather", {"table", "s"}, {"y"})},
                        {"s", "y", "table"}, {{"table", ints({10, 20, 30})}}));
  for (const bool fixed : {true, false}) {
    const Graph graph = onnx::lower(model, specs({{2}}, fixed));
    EXPECT_THAT(graph.outputs()[1]->constant->tensor().integers(), ElementsAre(30));
    EXPECT_EQ(graph.outputs()[0]->constant->fixed(), fixed);
    EXPECT_EQ(graph.outputs()[1]->constant->fixed(), fixed);
    EXPECT_TRUE(graph.outputs()[2]->constant->fixed());
  }
}

TEST(Lower, NorIsAConstantThatTakesOnlyItsShapeFromAnInput) {
  const onnx::Model model =
      model_of(graph_of({"x"}, {node("Dropout", {"x"}, {"y", "mask"}), node("Size", {"mask"}, {"size"})}, {"size"}));
  EXPECT_FALSE(onnx::lower(model, specs({{2}}, false)).outputs()[0]->constant->fixed());
}

TEST(Lower, NearestUpsamplingIsAView) {
  const onnx::Model model = model_of(
      graph_of({"x"}, {node("Resize", {"x", "", "s"}, {"y"})}, {"y"}, {{"s", Constant(floats({4}, {1, 1, 2, 3}))}}));
  EXPECT_THAT(ops_of(onnx::lower(model, specs({{1, 4, 5, 7}}))), ElementsAre("View", "View"));
}

TEST(Lowering, AsksTheQuestionsOfOneDepthTogether) {
  // Trilu takes no padded tensor, so it waits for the count.
  const onnx::Model model = model_of(
      graph_of({"a", "b"},
               {node("NonZero", {"a"}, {"p"}), node("Trilu", {"p"}, {"r"}), node("NonZero", {"r"}, {"deeper"}),
                node("NonZero", {"b"}, {"q"}), node("Exp", {"b"}, {"early"}), node("NonZero", {"early"}, {"unused"})},
               {"deeper", "q", "early"}));
  onnx::Lowering lowering(model, specs({{5}, {6}}));
  const onnx::Stage first = lowering.next();
  EXPECT_THAT(first.input_slots, ElementsAre(0, 1));
  ASSERT_EQ(first.questions.size(), 2);

  // Each copy goes on with answers of its own.
  for (const int64_t count : {3, 1}) {
    onnx::Lowering copy = lowering;
    EXPECT_EQ(copy.next(std::array{count_of(count), count_of(count + 1)}).questions.size(), 1);
    const onnx::Stage last = copy.next(std::array{count_of(count)});
    ASSERT_TRUE(last.last());
    EXPECT_EQ(last.graph.outputs()[0]->shape(), (Shape{2, count}));
    EXPECT_EQ(last.graph.outputs()[1]->shape(), (Shape{1, count + 1}));
    EXPECT_EQ(last.graph.outputs()[2]->producer, nullptr);
  }
  EXPECT_THAT(error_of([&] { onnx::lower(model, specs({{5}, {6}})); }), HasSubstr("Trilu_r"));
}

onnx::Model loop_model(const std::string& trips, onnx::Node step) {
  const onnx::Attribute body = subgraph(graph_of({"i", "go", "v"}, {std::move(step)}, {"go", "next"}));
  return model_of(
      graph_of({"x"}, {node("Loop", {trips, "", "x"}, {"y"}, {{"body", body}})}, {"y"}, {{"four", ints({4})}}));
}

TEST(Lowering, UnrollsALoopOfKnownLengthInOneStage) {
  EXPECT_EQ(ops_of(onnx::lower(loop_model("four", node("Add", {"v", "x"}, {"next"})), specs({{3}}))),
            Names(4, "Pointwise"));
}

TEST(Lowering, RefusesALoopThatNeverEnds) {
  EXPECT_THAT(error_of([] { onnx::lower(loop_model("", node("Neg", {"v"}, {"next"})), specs({{3}})); }),
              AllOf(HasSubstr("Loop_y"), HasSubstr("10000 trips")));
}

TEST(Lower, TracesAMismatchToItsCause) {
  const auto error = [](const std::string& op, const Constant& operand) {
    const onnx::Model model = model_of(
        graph_of({"images"}, {node("Relu", {"images"}, {"a"}), node(op, {"a", "c"}, {"y"})}, {"y"}, {{"c", operand}}));
    return error_of([&] { onnx::lower(model, specs({{1, 3, 8, 8, 2}})); });
  };
  const auto zeros = [](const Shape& shape) { return Constant(Tensor::zeros({DType::kFloat32, shape})); };
  EXPECT_THAT(error("Add", zeros({1, 1, 4, 4, 2})),
              AllOf(HasSubstr("node \"Add_y\" (Add, opset 17)"), HasSubstr("the input \"images\" [1,3,8,8,2]"),
                    HasSubstr("\"c\" is float32[1,1,4,4,2], a constant"), HasSubstr("another input size")));
  EXPECT_THAT(error("Mul", zeros({1, 1, 1, 3, 2})), AllOf(HasSubstr("fit as [1,3,1,1,2]"), HasSubstr("anchor_grid")));
  EXPECT_THAT(error("Reshape", ints({1, 96})), AllOf(HasSubstr("= [1,96]"), HasSubstr("dynamic axes")));
}

TEST(Lower, RefusesAnInputWithTooFewAxes) {
  for (const char* op : {"BatchNormalization", "InstanceNormalization", "Conv", "Gemm", "GridSample", "LSTM"}) {
    const onnx::Model model = model_of(graph_of({"x"}, {node(op, Names(5, "x"), {"y"})}, {"y"}));
    EXPECT_THAT(error_of([&] { onnx::lower(model, specs({{}})); }), HasSubstr("\"x\" is float32[]")) << op;
  }
}

TEST(Lower, ListsTheUnsupportedNodesThatMatter) {
  const onnx::Attribute branch = subgraph(graph_of({}, {node("Wobble", {"a"}, {"t"})}, {"t"}));
  const onnx::Model model = model_of(graph_of(
      {"x"},
      {node("Quux", {"x"}, {"a"}), node("Dead", {"x"}, {"b"}), node("If", {"x"}, {"y"}, {{"then_branch", branch}})},
      {"y"}));
  EXPECT_THAT(error_of([&] { onnx::require_supported(model); }),
              AllOf(HasSubstr("Quux_a"), HasSubstr("Wobble_t"), Not(HasSubstr("Dead"))));
}

TEST(Docs, TheSupportTableIsCurrent) {
  const auto path = std::filesystem::path(PLANISH_SOURCE_DIR) / "docs/operators.md";
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "the sources are not here";
  const std::string page(Bytes::map_file(path).text());
  const std::string current = page.substr(0, page.find("| Family |")) + onnx::support_table();
  if (std::getenv("PLANISH_UPDATE_DOCS")) return write_file(path, current);
  EXPECT_EQ(page, current) << "run test_import with PLANISH_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace planish::testing
