#include <cmath>

#include "ir/ops/cumulate.h"
#include "ir/ops/nms.h"
#include "ir/ops/non_zero.h"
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
  };
}

}  // namespace planish::testing
