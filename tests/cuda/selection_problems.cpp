#include <cmath>

#include "ir/ops/cumulate.h"
#include "ir/ops/nms.h"
#include "ir/ops/non_zero.h"
#include "ir/ops/roi_pool.h"
#include "ir/ops/scatter.h"
#include "ir/ops/top_k.h"
#include "problems.h"

namespace planish::testing {
namespace {

Operand numbers(DType dtype, const Shape& shape, const std::vector<double>& values) {
  return constant(Tensor::from_doubles({dtype, shape}, values));
}

Step cumulate(const Cumulate& op, const Operand& x) { return make_step(op, {x}, {dense(x.dtype, x.shape())}); }

Step non_zero(const Shape& shape) {
  return make_step(NonZero{}, {dense(DType::kBool, shape)},
                   {dense(DType::kInt64, shape), dense(DType::kInt64, {shape.begin(), shape.end() - 1})});
}

Step top_k(const TopK& op, const Operand& x) {
  Shape shape = x.shape();
  shape.back() = op.k;
  return make_step(op, {x}, {dense(x.dtype, shape), dense(DType::kInt64, shape)});
}

Step nms(const Nms& op, DType dtype, const Shape& scores, double least_score, bool labelled = false) {
  std::vector<Operand> inputs = {dense(dtype, {scores[0], scores[2], 4}), dense(dtype, scores),
                                 numbers(DType::kFloat32, {}, {least_score}), numbers(DType::kFloat32, {}, {0.3})};
  if (labelled) inputs.push_back(dense(DType::kInt64, {scores[0], scores[2]}));
  return make_step(
      op, inputs,
      {dense(DType::kInt64, {scores[0], scores[1], op.capacity}), dense(DType::kInt64, {scores[0], scores[1]})});
}

// Most rows are written more than once, and some never.
Step scatter(Scatter::Kind kind, DType dtype, const Shape& shape, int64_t updates) {
  std::vector<double> rows(updates);
  for (int64_t i = 0; i < updates; ++i) rows[i] = static_cast<double>(i * i % shape[0]);
  return make_step(Scatter{kind},
                   {dense(dtype, shape), numbers(DType::kInt64, {updates}, rows), dense(dtype, {updates, shape[1]})},
                   {dense(dtype, shape)});
}

// Regions inside, across the edge, outside, empty and inside out.
Step roi_align(const RoiPool& op, DType dtype) {
  const std::vector<double> regions = {1.3, 2.1, 9.7, 6.2, -7.1, -3.3, 30.2, 25.1, 40, 41,
                                       47,  52,  3,   3,   3,    3,    8,    7,    2,  1};
  return make_step(op,
                   {dense(dtype, {2, 5, 9, 13}), numbers(DType::kFloat32, {5, 4}, regions),
                    numbers(DType::kInt64, {5}, {1, 0, 0, 1, 1})},
                   {dense(dtype, {5, 5, op.height, op.width})});
}

}  // namespace

// Lines shorter than, as long as and longer than a CTA. float16 and integers give ties.
std::vector<Step> selections() {
  const std::vector<double> awkward = {0.0, NAN, -INFINITY, -0.0, 3, -2, INFINITY, 3, NAN};
  return {
      cumulate({1}, dense(DType::kFloat32, {3, 1025})),
      cumulate({1}, dense(DType::kFloat16, {2, 7, 5})),
      cumulate({0}, dense(DType::kInt32, {512, 2})),
      cumulate({0, true}, numbers(DType::kInt8, {5}, {-3, 7, 100, -128, 1})),
      cumulate({1, true}, dense(DType::kFloat64, {2, 9})),
      non_zero({1}),
      non_zero({3, 513}),
      non_zero({20000}),
      top_k({9000}, dense(DType::kFloat16, {2, 9001})),
      top_k({300}, dense(DType::kFloat32, {2, 8400})),
      top_k({2048, false}, dense(DType::kFloat16, {3, 5000})),
      top_k({513}, dense(DType::kInt64, {513})),
      top_k({1}, dense(DType::kUint8, {4, 3})),
      top_k({3, false}, numbers(DType::kInt8, {5}, {-3, 7, 100, -128, 1})),
      top_k({7}, numbers(DType::kFloat32, {9}, awkward)),
      top_k({8, false}, numbers(DType::kFloat64, {9}, awkward)),
      nms({100}, DType::kFloat32, {2, 3, 1278}, 0),
      nms({600, true, 1, 1}, DType::kFloat32, {1, 1, 17000}, 0.9),
      nms({20}, DType::kFloat16, {2, 1, 513}, -1, true),
      nms({5}, DType::kFloat32, {1, 2, 3}, 2),
      scatter(Scatter::Kind::kReplace, DType::kFloat16, {9, 1025}, 33),
      scatter(Scatter::Kind::kSum, DType::kFloat32, {300, 1}, 1000),
      scatter(Scatter::Kind::kProduct, DType::kInt8, {5, 31}, 7),
      scatter(Scatter::Kind::kMax, DType::kInt64, {7, 33}, 32),
      scatter(Scatter::Kind::kMin, DType::kFloat64, {7, 2}, 0),
      roi_align({.height = 7, .width = 3, .scale = 0.5F, .samples = 2}, DType::kFloat32),
      roi_align({.height = 2, .width = 5, .half_pixel = true}, DType::kFloat16),
  };
}

}  // namespace planish::testing
