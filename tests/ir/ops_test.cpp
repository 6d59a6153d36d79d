// The references, on values worked out by hand. ONNX's test data checks them further, in tests/python.
#include <gmock/gmock.h>

#include "ir/ops/concat.h"
#include "ir/ops/conv.h"
#include "ir/ops/cumulate.h"
#include "ir/ops/determinant.h"
#include "ir/ops/gather.h"
#include "ir/ops/matmul.h"
#include "ir/ops/nms.h"
#include "ir/ops/non_zero.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/pool.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/scatter.h"
#include "ir/ops/softmax.h"
#include "ir/ops/top_k.h"
#include "ir/ops/view.h"

namespace planish {
namespace {

using Values = std::vector<double>;

Tensor of(const Shape& shape, const Values& values, DType dtype = DType::kFloat32) {
  return Tensor::from_doubles({dtype, shape}, values);
}

Tensor longs(const Shape& values) { return Tensor::from_integers({DType::kInt64, {std::ssize(values)}}, values); }

Values run(const Op& op, const std::vector<Tensor>& inputs, int output = 0) {
  return op.evaluate(inputs)[output].doubles();
}

Expr binary(Fn fn, DType dtype = DType::kFloat32) {
  ExprBuilder builder;
  const Term a = builder.input(0, dtype);
  return builder.finish(call(fn, a, builder.input(1, dtype)));
}

TEST(Reference, Conv) {
  const Tensor x = of({1, 2, 4}, {1, 2, 3, 4, 10, 20, 30, 40});
  const Tensor bias = of({2}, {100, 0});
  // Outputs read positions (-1, 1) and (1, 3).
  const Window window{{2}, {2}, {2}, {1}, {0}};
  EXPECT_EQ(run(Conv{window, 2}, {x, of({2, 1, 2}, {1, 2, 3, -1}), bias}), (Values{104, 110, -20, 20}));

  const Tensor mix = of({2, 2, 1}, {1, 1, 2, 0});
  EXPECT_EQ(run(Conv{Window::unit(1), 1, binary(Fn::kMul)}, {x, mix, bias, of({2, 1}, {0, -1})}),
            (Values{0, 0, 0, 0, -2, -4, -6, -8}));
  EXPECT_EQ(run(Conv{.window = Window::unit(1), .splits = {1, 1}}, {x, mix, bias}, 1), (Values{2, 4, 6, 8}));
  EXPECT_THROW(run(Conv{window, 1}, {x, of({2, 1, 2}, {1, 2, 3, -1}), bias}), Error);
}

TEST(Reference, MatMul) {
  const std::vector<Tensor> inputs = {of({2, 1, 2}, {1, 2, 3, 4}), of({1, 2, 2}, {1, 10, 100, 1000}), of({2}, {5, 0}),
                                      of({2, 1, 1}, {6, 3})};
  EXPECT_EQ(run(MatMul{binary(Fn::kSub)}, inputs), (Values{200, 2004, 405, 4027}));
}

TEST(Reference, Pool) {
  const Tensor x = of({1, 1, 5}, {-3, -6, -9, -12, -18});
  // Windows: (pad, -3, -6), (-6, -9, -12), and with ceil_mode (-12, -18, nothing).
  const Window window{{3}, {2}, {1}, {1}, {0}, true};
  EXPECT_EQ(run(Pool{Pool::Kind::kMax, window}, {x}), (Values{-3, -6, -12}));
  EXPECT_EQ(run(Pool{Pool::Kind::kMean, window}, {x}), (Values{-4.5, -9, -15}));
  EXPECT_EQ(run(Pool{Pool::Kind::kMean, window, true}, {x}), (Values{-3, -9, -15}));
}

TEST(Reference, IntegersWrapAndNeverTrap) {
  const auto apply = [](Fn fn, const Shape& a, const Shape& b) {
    return Op(Pointwise{binary(fn, DType::kInt64)}).evaluate(std::array{longs(a), longs(b)})[0].integers();
  };
  EXPECT_EQ(apply(Fn::kDiv, {-7, 7, INT64_MIN}, {2, 0, -1}), (Shape{-3, 0, INT64_MIN}));
  EXPECT_EQ(apply(Fn::kRem, {-7, 7}, {3, -3}), (Shape{-1, 1}));
  EXPECT_EQ(apply(Fn::kMod, {-7, 7}, {3, -3}), (Shape{2, -2}));
  EXPECT_EQ(apply(Fn::kAdd, {INT64_MAX - 1, INT64_MAX}, {1}), (Shape{INT64_MAX, INT64_MIN}));
}

TEST(Reference, ReduceAndCumulate) {
  const Tensor x = of({2, 3}, {1, 2, 3, 4, 5, 9});
  EXPECT_EQ(run(Reduce{Reduce::Kind::kMean, {1}}, {x}), (Values{2, 6}));
  EXPECT_EQ(run(Reduce{Reduce::Kind::kProduct, {0}}, {x}), (Values{4, 10, 27}));
  EXPECT_EQ(run(Reduce{Reduce::Kind::kMax, {0}}, {of({0}, {})}), (Values{-INFINITY}));
  EXPECT_EQ(run(Cumulate{1}, {x}), (Values{1, 3, 6, 4, 9, 18}));
  EXPECT_EQ(run(Cumulate{0, true}, {x}), (Values{1, 2, 3, 4, 10, 27}));
}

TEST(Reference, SoftmaxDoesNotOverflow) {
  EXPECT_EQ(run(Softmax{0}, {of({2, 2}, {1e30, 0, 1e30, -INFINITY})}), (Values{0.5, 1, 0.5, 0}));
  EXPECT_EQ(run(Softmax{0, true}, {of({2}, {2000, 0})}), (Values{0, -2000}));
}

TEST(Reference, Rearrangements) {
  const Tensor x = of({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(run(View{{{2, 2}, {-2, 3}, 2}}, {x}), (Values{3, 6, 1, 4}));
  EXPECT_EQ(run(Concat{1}, {x, of({2, 1}, {7, 8})}), (Values{1, 2, 3, 7, 4, 5, 6, 8}));
  EXPECT_EQ(run(Gather{1}, {x, longs({-1, 0})}), (Values{3, 1, 6, 4}));
  EXPECT_THROW(run(Gather{1}, {x, longs({3})}), Error);
  EXPECT_EQ(run(Resize{{1}}, {x, of({1, 2}, {0, 2}, DType::kInt32), of({1, 2}, {0.75, 0.25})}), (Values{1.5, 4.5}));
  EXPECT_EQ(run(Scatter{Scatter::Kind::kSum}, {x, longs({1, 1}), x}), (Values{1, 2, 3, 9, 12, 15}));
  EXPECT_THROW(run(Scatter{}, {x, longs({0, 2}), x}), Error);
}

TEST(Reference, Selections) {
  const Tensor x = of({5}, {0.0, 2, NAN, -0.0, -1});
  EXPECT_EQ(run(TopK{4}, {x}, 1), (Values{2, 1, 0, 3}));
  EXPECT_EQ(run(TopK{3, false}, {x}, 1), (Values{4, 0, 3}));
  EXPECT_EQ(run(TopK{1}, {longs({INT64_MAX - 1, INT64_MAX, -1})}, 1), (Values{1}));
  EXPECT_EQ(run(NonZero{}, {x.cast(DType::kBool)}), (Values{1, 2, 4, 0, 0}));
  EXPECT_EQ(run(NonZero{}, {x.cast(DType::kBool)}, 1), (Values{3}));
  EXPECT_EQ(run(Determinant{}, {of({2, 2, 2}, {0, 2, 3, 1, 1, 2, 2, 4})}), (Values{-6, 0}));
}

TEST(Reference, NmsAtItsThresholds) {
  // The second box is half of the first, given by its other corners. The third has the threshold as its score.
  std::vector<Tensor> inputs = {of({1, 3, 4}, {0, 0, 2, 2, 2, 1, 0, 0, 5, 5, 6, 6}), of({1, 1, 3}, {0.5, 0.75, 0.25}),
                                of({}, {0.25}), of({}, {0.5})};
  EXPECT_EQ(run(Nms{3}, inputs), (Values{1, 0, -1}));
  EXPECT_EQ(run(Nms{3, true}, inputs), (Values{1, 2, -1}));
  inputs.push_back(longs({0, 1, 0}).reshaped({1, 3}));
  EXPECT_EQ(run(Nms{3, true}, inputs), (Values{1, 0, 2}));
}

}  // namespace
}  // namespace planish
