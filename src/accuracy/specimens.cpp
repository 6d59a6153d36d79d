#include "accuracy/specimens.h"

#include <random>

#include "ir/build.h"
#include "ir/ops/attention.h"
#include "ir/ops/best_class.h"
#include "ir/ops/conv.h"
#include "ir/ops/cumulate.h"
#include "ir/ops/gather.h"
#include "ir/ops/letterbox.h"
#include "ir/ops/matmul.h"
#include "ir/ops/nms.h"
#include "ir/ops/non_zero.h"
#include "ir/ops/norm.h"
#include "ir/ops/pool.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/roi_pool.h"
#include "ir/ops/scatter.h"
#include "ir/ops/softmax.h"
#include "ir/ops/suppress.h"
#include "ir/ops/top_k.h"
#include "ir/ops/view.h"

namespace planish::accuracy {
namespace {

const Window kThreeByThree = {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};

TensorType floats(Shape shape) { return {DType::kFloat32, std::move(shape)}; }

Tensor uniform(const TensorType& type, double low, double high) {
  std::mt19937 bits(type.count());
  std::uniform_real_distribution<double> draw(low, high);
  std::vector<double> values(type.count());
  for (double& value : values) value = draw(bits);
  return Tensor::from_doubles(type, values);
}

Tensor weights(Shape shape) { return uniform(floats(std::move(shape)), -0.2, 0.2); }

// Of a picture twice as wide as it is high.
Tensor fittings(Sides frame) {
  Tensor table({DType::kInt32, {1, Fitting::kFields}});
  *reinterpret_cast<Fitting*>(table.data()) = Framing{Fit::kLetterbox, frame}.place({40, 20}, frame);
  return table;
}

// One op on these inputs, and then these constants.
Specimen specimen(const Op& op, const std::vector<TensorType>& inputs, const std::vector<Tensor>& constants = {}) {
  Graph graph;
  std::vector<Value*> operands;
  for (const TensorType& type : inputs) operands.push_back(graph.add_input(operands.empty() ? "x" : "", type));
  for (const Tensor& tensor : constants) operands.push_back(graph.add_constant(Constant(tensor)));
  for (Value* result : graph.add_node(op, operands)) graph.add_output(result);
  return {std::move(graph)};
}

Specimen specimen_on(const Tensor& x, const Op& op, const std::vector<Tensor>& constants) {
  return {specimen(op, {x.type()}, constants).graph, x};
}

Value* add_convolution(Graph& graph, int64_t channels, int64_t filters, int64_t groups) {
  return graph.add(Conv{kThreeByThree, groups},
                   {graph.add_input("x", floats({1, channels, 16, 16})),
                    graph.add_constant(Constant(weights({filters, channels / groups, 3, 3}))),
                    graph.add_constant(Constant(weights({filters})))});
}

// Before a jump, which no epilogue takes: so it writes channels-last, as it would inside a network.
Specimen convolution(int64_t channels, int64_t filters, int64_t groups) {
  Graph graph;
  Value* y = add_convolution(graph, channels, filters, groups);
  graph.add_output(pointwise(graph, {y}, [](std::span<const Term> in) { return call(Fn::kFloor, in[0]); }));
  return {std::move(graph)};
}

Specimen head() {
  Graph graph;
  graph.add_output(transpose(graph, add_convolution(graph, 64, 85, 1), std::array{0, 2, 3, 1}));
  return {std::move(graph)};
}

Specimen expression() {
  Graph graph;
  Value* x = graph.add_input("x", floats({3, 1000}));
  graph.add_output(pointwise(graph, {x}, [](std::span<const Term> in) { return in[0] * call(Fn::kSigmoid, in[0]); }));
  return {std::move(graph)};
}

void add_selections(std::vector<Specimen>& all) {
  all.push_back(specimen(Gather{}, {floats({5, 40}), {DType::kInt64, {7}}}));
  all.push_back(specimen(Scatter{Scatter::Kind::kMax}, {floats({5, 40}), {DType::kInt64, {7}}, floats({7, 40})}));
  all.push_back(specimen(Cumulate{1}, {floats({3, 100})}));
  all.push_back(specimen(NonZero{}, {{DType::kBool, {3, 100}}}));
  all.push_back(specimen(TopK{10}, {floats({3, 100})}));
  const Tensor half = uniform(floats({}), 0.5, 0.5);
  all.push_back(specimen(Nms{10}, {floats({1, 60, 4}), floats({1, 2, 60})}, {half, half}));
  const Tensor region = Tensor::from_doubles(floats({1, 4}), std::array{1.2, 0.7, 6.5, 5.1});
  all.push_back(specimen(RoiPool{.height = 3, .width = 3, .samples = 2}, {floats({1, 8, 8, 8})},
                         {region, uniform({DType::kInt64, {1}}, 0, 0)}));
}

void add_detector(std::vector<Specimen>& all) {
  constexpr Sides kFrame = {32, 32};
  all.push_back(specimen_on(uniform({DType::kUint8, {1, int64_t{40} * 20 * 3}}, 0, 255), Letterbox{.frame = kFrame},
                            {fittings(kFrame)}));
  constexpr BoxTable kTable = {.classes = 3};
  const Tensor table = uniform(floats({1, 60, 7}), 0.05, 1);
  const Op best_class = BestClass{kTable, 0.25F};
  all.push_back(specimen_on(table, best_class, {}));
  const std::vector<Tensor> best = best_class.evaluate({&table, 1});
  const Suppress suppress{
      .table = kTable, .confidence = 0.25F, .iou = 0.45F, .capacity = 10, .candidates = 60, .unit = kFrame};
  all.push_back(specimen_on(table, suppress, {best[0], best[1], fittings(kFrame)}));
}

}  // namespace

std::vector<Specimen> specimens() {
  std::vector<Specimen> all;
  all.push_back(convolution(64, 64, 1));
  all.push_back(convolution(3, 16, 1));
  all.push_back(convolution(32, 32, 2));
  all.push_back(convolution(32, 32, 32));
  all.push_back(head());
  all.push_back(specimen(MatMul{}, {floats({2, 40, 64}), floats({2, 64, 48})}, {weights({48})}));
  const TensorType halves = {DType::kFloat16, {2, 64, 64}};  // Tensor cores take a model's inputs only as they are.
  all.push_back(specimen(MatMul{}, {halves, halves}, {weights({64}).cast(DType::kFloat16)}));
  const TensorType heads = floats({1, 2, 40, 32});
  all.push_back(specimen(Attention{0.2}, {heads, heads, heads}));
  all.push_back(specimen(Norm{1e-5}, {floats({5, 64})}, {weights({64}), weights({64})}));
  all.push_back(specimen(Pool{.window = kThreeByThree}, {floats({1, 16, 12, 12})}));
  all.push_back(specimen(Reduce{.axes = {1}}, {floats({30, 100})}));
  all.push_back(specimen(Softmax{1}, {floats({5, 100})}));
  all.push_back(
      specimen(Resize{{2}}, {floats({1, 8, 6, 6})}, {uniform({DType::kInt32, {9, 2}}, 0, 5), weights({9, 2})}));
  all.push_back(expression());
  add_selections(all);
  add_detector(all);
  return all;
}

}  // namespace planish::accuracy
