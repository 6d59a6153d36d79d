#include "support/graphs.h"

#include <gtest/gtest.h>

namespace planish {
namespace {

using testing::apply;

TEST(Graph, LargeConstantsFoldWithoutBeingComputed) {
  int computed = 0;
  const TensorType type{DType::kFloat32, {1000}};
  const Constant source(type, Digest::of("source"), [&] {
    ++computed;
    return Tensor::zeros(type);
  });
  const auto fold = [&](Fn fn) {
    Graph graph;
    return apply(graph, fn, {graph.add_constant(source)})->constant.value_or(source);
  };
  EXPECT_EQ(fold(Fn::kExp).id(), fold(Fn::kExp).id());
  EXPECT_NE(fold(Fn::kExp).id(), fold(Fn::kNeg).id());
  EXPECT_EQ(computed, 0);
  EXPECT_EQ(fold(Fn::kExp).tensor().doubles(), std::vector<double>(1000, 1));
}

TEST(Graph, ARecipeWithManySourcesIsNotEvaluatedExponentiallyOften) {
  int computed = 0;
  const TensorType type{DType::kFloat32, {100}};
  Constant constant(Tensor::zeros(type));
  for (int level = 0; level < 10; ++level) {
    constant = Constant::derived(type, "first", std::vector(4, constant), [&](Tensors sources) {
      ++computed;
      return sources[0];
    });
  }
  EXPECT_EQ(constant.tensor().doubles(), std::vector(100, 0.0));
  EXPECT_LT(computed, 1 << 13);  // Not 4^9.
}

TEST(Graph, IndicesThatBranchesShareAreComputedOnce) {
  int computed = 0;
  const TensorType type{DType::kInt64, {1000}};
  Graph graph;
  Value* x = graph.add_constant(Constant(type, Digest::of("ones"), [&] {
    ++computed;
    return Tensor::from_integers(type, Shape(1000, 1));
  }));
  x = apply(graph, Fn::kNeg, {x});
  for (int i = 0; i < 5; ++i) x = apply(graph, Fn::kAdd, {x, x});
  const Constant sum = x->constant.value();
  for (const int times : {1, 2}) {  // Nothing is kept from one time to the next.
    EXPECT_EQ(sum.tensor().integers(), Shape(1000, -32));
    EXPECT_EQ(computed, times);
  }
}

TEST(Graph, ReplacingErasesWhatIsLeftUnused) {
  Graph graph;
  Value* x = graph.add_input("x", {DType::kFloat32, {4}});
  Value* twice = apply(graph, Fn::kNeg, {apply(graph, Fn::kNeg, {x})});
  graph.add_output(apply(graph, Fn::kAdd, {twice, twice}));
  graph.replace(twice, x);
  ASSERT_EQ(graph.sorted_nodes().size(), 1);
  EXPECT_EQ(graph.sorted_nodes()[0]->inputs, (std::vector{x, x}));
  EXPECT_EQ(x->users.size(), 2);
}

}  // namespace
}  // namespace planish
