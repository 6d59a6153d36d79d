#include "support/graphs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "ir/ops/concat.h"
#include "ir/ops/conv.h"
#include "ir/ops/matmul.h"
#include "ir/ops/pool.h"
#include "ir/ops/reduce.h"
#include "ir/ops/softmax.h"
#include "support/steps.h"
#include "support/tensors.h"

namespace planish::testing {
namespace {

class RandomGraph {
 public:
  explicit RandomGraph(uint32_t seed) : bits_(seed) {}

  Graph make() {
    values_.push_back(graph_.add_input("x", {DType::kFloat32, {1 + below(2), channels(), 1 + below(6), 1 + below(6)}}));
    for (int64_t steps = 3 + below(20); steps > 0; --steps) {
      graph_.set_origin({std::to_string(values_.size())}, static_cast<int>(values_.size()));
      if (Value* value = grow(pick()); value->count() < 20000) values_.push_back(value);
    }
    graph_.add_output(values_.back());
    for (int64_t more = below(3); more > 0; --more) graph_.add_output(values_[below(values_.size())]);
    return std::move(graph_);
  }

 private:
  int64_t below(size_t bound) { return static_cast<int64_t>(bits_() % bound); }
  int64_t channels() { return std::array{1, 3, 5, 8, 16, 16, 32}[below(7)]; }
  Value* pick() { return values_[values_.size() - 1 - std::min(below(3), below(values_.size()))]; }

  // Another tensor whose shape is that of x, but perhaps along `free_axis`.
  Value* like(Value* x, int free_axis = -1) {
    std::vector<Value*> alike;
    for (Value* value : values_) {
      Shape shape = value->shape();
      if (free_axis >= 0) shape[free_axis] = x->shape()[free_axis];
      if (shape == x->shape()) alike.push_back(value);
    }
    return below(8) == 0 ? weights(graph_, x->shape()) : alike[below(alike.size())];
  }

  Value* grow(Value* x) {
    const int axis = below(2) == 0 ? 1 : static_cast<int>(below(4));
    Shape shape = x->shape();
    switch (below(16)) {
      case 0:
      case 1:
      case 2: return conv(graph_, x, channels(), 1 + 2 * below(2));
      case 3: return silu(graph_, x);
      case 4: return apply(graph_, std::array{Fn::kAdd, Fn::kSub, Fn::kMax}[below(3)], {like(x), x});
      case 5: {
        Shape along(4, 1);
        along[axis] = shape[axis];
        return apply(graph_, below(2) == 0 ? Fn::kMul : Fn::kSub, {weights(graph_, along), x});
      }
      case 6:
      case 7: return graph_.add(Concat{axis}, {like(x, axis), x, like(x, axis)});
      case 8: {
        const int64_t half = (shape[axis] + 1) / 2;
        values_.push_back(slice(graph_, x, axis, 0, half));
        return below(3) == 0 ? slice(graph_, x, axis, shape[axis] - 1, half, -2)
                             : slice(graph_, x, axis, shape[axis] - half, half);
      }
      case 9: {
        std::array<int, 4> order = {0, 1, 2, 3};
        std::swap(order[axis], order[below(4)]);
        return transpose(graph_, x, order);
      }
      case 10: {
        const int64_t factor = std::gcd(shape[axis], int64_t{60});
        shape[axis] /= factor;
        shape[below(4)] *= factor;
        return reshape(graph_, x, shape);
      }
      case 11: return upsample(graph_, x);
      case 12: return graph_.add(Pool{Pool::Kind::kMax, square_window(3, 1 + below(2), 1)}, {x});
      case 13: return linear(graph_, x, channels());
      case 14: return graph_.add(Softmax{axis}, {x});
      default: return apply(graph_, Fn::kAdd, {x, graph_.add(Reduce{Reduce::Kind::kMean, {axis}}, {x})});
    }
  }

  std::mt19937 bits_;
  Graph graph_;
  std::vector<Value*> values_;
};

}  // namespace

Value* weights(Graph& graph, const Shape& shape, double scale) {
  return graph.add_constant(Constant(random_tensor({DType::kFloat32, shape}, graph.value_count(), scale)));
}

Value* conv(Graph& graph, Value* x, int64_t filters, int64_t kernel, int64_t stride) {
  const int64_t depth = x->shape()[1];
  Value* w =
      weights(graph, {filters, depth, kernel, kernel}, std::sqrt(3.0 / static_cast<double>(depth * kernel * kernel)));
  return graph.add(Conv{square_window(kernel, stride, kernel / 2)}, {x, w, weights(graph, {filters})});
}

Value* linear(Graph& graph, Value* x, int64_t columns) {
  Shape shape(x->rank() - 2, 1);
  shape.insert(shape.end(), {x->shape().back(), columns});
  Value* w = weights(graph, shape, std::sqrt(3.0 / static_cast<double>(x->shape().back())));
  return graph.add(MatMul{}, {x, w, weights(graph, {columns})});
}

Value* apply(Graph& graph, Fn fn, const std::vector<Value*>& inputs) {
  return pointwise(graph, inputs, [&](std::span<const Term> in) { return in[0].builder->call(fn, in); });
}

Value* silu(Graph& graph, Value* x) { return apply(graph, Fn::kMul, {x, apply(graph, Fn::kSigmoid, {x})}); }

Value* upsample(Graph& graph, Value* x) {
  const Shape s = x->shape();
  Value* repeated = broadcast(graph, reshape(graph, x, {s[0], s[1], s[2], 1, s[3], 1}), {s[0], s[1], s[2], 2, s[3], 2});
  return reshape(graph, repeated, {s[0], s[1], 2 * s[2], 2 * s[3]});
}

Graph random_graph(uint32_t seed) { return RandomGraph(seed).make(); }

std::vector<Tensor> random_inputs(const Graph& graph) {
  std::vector<Tensor> inputs;
  for (const Value* input : graph.inputs()) inputs.push_back(random_tensor(input->type, input->id));
  return inputs;
}

}  // namespace planish::testing
