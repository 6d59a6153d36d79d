#include "ir/build.h"

#include "ir/ops/pointwise.h"
#include "ir/ops/view.h"

namespace planish {

Value* view(Graph& graph, Value* x, const Layout& layout) {
  if (layout.shape == x->shape() && layout.offset == 0 && layout.is_dense()) return x;
  return graph.add(View{layout}, {x});
}

Value* reshape(Graph& graph, Value* x, const Shape& shape) {
  if (element_count(shape) != x->count())
    fail("cannot reshape {} ({} elements) to {} ({} elements)", to_string(x->shape()), x->count(), to_string(shape),
         element_count(shape));
  return view(graph, x, Layout::dense(shape));
}

Value* transpose(Graph& graph, Value* x, std::span<const int> order) {
  return view(graph, x, Layout::dense(x->shape()).permuted(order));
}

Value* slice(Graph& graph, Value* x, int axis, int64_t start, int64_t count, int64_t step) {
  return view(graph, x, Layout::dense(x->shape()).sliced(axis, start, count, step));
}

Value* broadcast(Graph& graph, Value* x, const Shape& shape) {
  if (broadcast_shapes(x->shape(), shape) != shape)
    fail("cannot broadcast {} to {}", to_string(x->shape()), to_string(shape));
  return view(graph, x, Layout::dense(x->shape()).broadcast_to(shape));
}

Value* cast(Graph& graph, Value* x, DType dtype) {
  if (x->dtype() == dtype) return x;
  return pointwise(graph, {x}, [&](std::span<const Term> in) { return cast(in[0], dtype); });
}

Value* filled(Graph& graph, const TensorType& type, double value) {
  const Constant scalar(Tensor::from_doubles({type.dtype, {}}, {&value, 1}));
  return broadcast(graph, graph.add_constant(scalar), type.shape);
}

Value* pointwise(Graph& graph, std::vector<Value*> inputs, const std::function<Term(std::span<const Term>)>& body) {
  ExprBuilder builder;
  std::vector<Term> terms;
  for (size_t i = 0; i < inputs.size(); ++i) terms.push_back(builder.input(static_cast<int>(i), inputs[i]->dtype()));
  return graph.add(Pointwise{builder.finish(body(terms))}, std::move(inputs));
}

}  // namespace planish
