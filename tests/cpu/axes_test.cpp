// The ops that work along axes of any strides.
#include <gtest/gtest.h>

#include "ir/ops/gather.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/softmax.h"
#include "support/rows.h"
#include "support/tensors.h"
#include "targets.h"

namespace planish::testing {
namespace {

const std::vector<std::vector<int>> kOrders = {{0, 1, 2}, {0, 2, 1}, {2, 1, 0}};

TEST(CpuNorm, AnyLength) {
  for (const Step& step : norm_steps(Precision::kFp32)) expect_right(step);
}

TEST(CpuAttention, AnyMask) {
  for (const Step& step : attention_steps(Precision::kFp32)) expect_right(step);
}

TEST(CpuAttention, InBFloat16) {
  const std::unique_ptr<Target> target = best_cpu_target();
  if (target->precision_for(Precision::kBf16) != Precision::kBf16) GTEST_SKIP() << "this CPU has no bfloat16";
  for (Step step : attention_steps(Precision::kFp32)) {
    step.precision = Precision::kBf16;
    EXPECT_EQ(target->tactics(step, {})[0].name, "bf16 heads");
    expect_every_tactic_right(*target, step);
  }
}

TEST(CpuReduce, AnyAxes) {
  using Kind = Reduce::Kind;
  for (const Kind kind : {Kind::kSum, Kind::kMean, Kind::kMax, Kind::kMin, Kind::kProduct}) {
    for (const Shape& shape : {Shape{3, 2, 9}, {2, 70, 67}, {1, 3, 4200}}) {
      if (kind == Kind::kProduct && shape[2] > 9) continue;  // It would underflow.
      for (const std::vector<int>& axes : {std::vector{0}, {1}, {2}, {0, 2}, {0, 1, 2}}) {
        Shape result = shape;
        for (const int axis : axes) result[axis] = 1;
        for (const std::vector<int>& order : kOrders)
          expect_right(
              make_step(Reduce{kind, axes}, {strided(kF32, shape, order)}, {strided(kF32, result, {1, 0, 2})}));
      }
    }
  }
}

TEST(CpuSoftmax, AnyAxis) {
  for (const Shape& shape : {Shape{4, 16, 300}, {1, 3, 1100}})
    for (const int axis : {0, 1, 2})
      for (const std::vector<int>& order : kOrders)
        for (const bool log : {false, true})
          expect_right(
              make_step(Softmax{axis, log}, {strided(kF32, shape, order)}, {strided(kF32, shape, kOrders[log])}));
}

TEST(CpuGather, AnyAxisAndType) {
  const Shape shape = {4, 5, 37};
  for (const DType index_type : {DType::kInt32, DType::kInt64}) {
    const std::vector<int64_t> picks = {3, -1, 0, -4, 2, 2};
    for (const Tensor& indices : {Tensor::from_integers({index_type, {2, 3}}, picks),
                                  Tensor::from_integers({index_type, {}}, {picks.data(), 1})}) {
      for (const DType dtype : {kF32, DType::kUint8, DType::kInt64}) {
        for (const int axis : {0, 1, 2}) {
          const TensorType types[] = {{dtype, shape}, indices.type()};
          const Shape result = Gather{axis}.infer(types)[0].shape;
          for (const std::vector<int>& order : kOrders)
            expect_right(
                make_step(Gather{axis}, {strided(dtype, shape, order), constant(indices)}, {dense(dtype, result)}));
        }
      }
    }
  }
}

TEST(CpuGather, ClampsAnIndexOutOfRange) {
  const Step step = make_step(Gather{0}, {dense(kF32, {3}), dense(DType::kInt64, {2})}, {dense(kF32, {2})});
  const Tensor inputs[] = {Tensor::from_doubles({kF32, {3}}, std::vector{1.0, 2.0, 3.0}),
                           Tensor::from_integers({DType::kInt64, {2}}, std::vector{INT64_MAX, INT64_MIN})};
  Target& target = *cpu_targets().back();
  EXPECT_EQ(run_tactic(target, step, target.tactics(step, {}).at(0), inputs).doubles(), (std::vector{3.0, 1.0}));
}

TEST(CpuResize, AnyAxesAndTaps) {
  const Shape shape = {19, 5, 40};
  for (const std::vector<int>& axes : {std::vector{0}, {1, 2}, {0, 1, 2}}) {
    for (const int64_t taps : {1, 2}) {
      Shape result = shape;
      std::vector<Operand> inputs(1);
      for (const int axis : axes) {
        result[axis] = 2 * shape[axis] - 3;
        std::vector<int64_t> indices(result[axis] * taps);
        for (int64_t i = 0; i < indices.size(); ++i) indices[i] = i * 3 % shape[axis];
        inputs.push_back(constant(Tensor::from_integers({DType::kInt32, {result[axis], taps}}, indices)));
        inputs.push_back(constant(random_tensor({kF32, {result[axis], taps}}, axis)));
      }
      for (const std::vector<int>& order : kOrders) {
        inputs[0] = strided(kF32, shape, order);
        expect_right(make_step(Resize{axes}, inputs, {strided(kF32, result, kOrders[taps])}));
      }
    }
  }
}

}  // namespace
}  // namespace planish::testing
