// Frees the batch of a model that was exported with a fixed one. The exporter wrote the batch into constants, and did
// not say where. So the shapes at the old batch are held beside those at a larger one, and a run has the last word.
#include <algorithm>
#include <cstring>
#include <utility>

#include "edit/builder.h"
#include "edit/facts.h"
#include "edit/surgery.h"
#include "edit/trial.h"

namespace planish::edit {
namespace {

constexpr int64_t kTimes = 2;

class Widening {
 public:
  Widening(Model& model, const Facts& before, const Model& wide, int64_t batch)
      : graph_(model.graph), before_(before), after_(wide), batch_(batch) {}

  void run() {
    size_t weights = graph_.initializers.size(), done = 0;
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (is_op(node, "Reshape")) widen_reshape(node);
      if (is_op(node, "Resize")) widen_resize(node);
      if (is_op(node, "Concat")) widen_concat(node);
      graph_.nodes.push_back(node);
      for (; weights < graph_.initializers.size(); ++weights)
        after_.set(graph_.initializers[weights].first, Fact::of(graph_.initializers[weights].second));
      for (; done < graph_.nodes.size(); ++done) after_.add(graph_.nodes[done]);
    }
  }

 private:
  // The first axis that grows with the batch, or -1.
  int batch_axis(const std::string& tensor) const {
    const Fact &a = before_[tensor], &b = after_[tensor];
    for (int i = 0; a.rank() == b.rank() && i < a.rank(); ++i)
      if ((*a.shape)[i].known() && (*a.shape)[i] != (*b.shape)[i]) return i;
    return -1;
  }

  // The values of a list that ought to follow the batch, and does not.
  std::optional<Shape> stuck(const Node& node, size_t input) const {
    std::optional<Shape> values = before_.list(node, "", input);
    return values && !values->empty() && values == after_.list(node, "", input) ? values : std::nullopt;
  }

  std::string batch_and(const std::string& tensor, const Shape& rest) {
    return build_("Concat", {build_("Gather", {build_("Shape", {tensor}), build_.list({0})}), build_.list(rest)},
                  {{"axis", int64_t{0}}});
  }

  // The batch goes to the axis that starts after as many elements as its own does.
  void widen_reshape(Node& node) {
    std::optional<Shape> target = stuck(node, 1);
    const int axis = target ? batch_axis(node.inputs[0]) : -1;
    if (axis < 0) return;
    const std::optional<TensorType> from = before_.input(node, 0).type(), to = before_[node.outputs[0]].type();
    if (from && to) {
      target = to->shape;
      const int64_t outer = element_count({from->shape.begin(), from->shape.begin() + axis});
      size_t place = 0;
      for (int64_t passed = 1; passed < outer && place + 1 < target->size(); ++place) {
        passed *= (*target)[place];
        if (passed > outer) break;
      }
      const bool copies = place == axis && (*target)[place] == from->shape[axis];
      (*target)[place] = copies ? 0 : -1;
    } else if (axis == 0 && target->front() == before_.input(node, 0).shape->front().number) {
      target->front() = 0;
    }
    node.inputs[1] = build_.list(*target);
    node.attributes.erase("allowzero");
  }

  void widen_resize(Node& node) {
    const std::optional<Shape> sizes = stuck(node, 3);
    if (sizes && batch_axis(node.inputs[0]) == 0 && !node.attributes.contains("axes"))
      node.inputs[3] = batch_and(node.inputs[0], {sizes->begin() + 1, sizes->end()});
  }

  // Such as a transformer's class token, which was expanded to a batch of 1.
  void widen_concat(Node& node) {
    const auto batched = std::ranges::find_if(node.inputs, [&](const std::string& x) { return batch_axis(x) == 0; });
    if (batch_ != 1 || batched == node.inputs.end()) return;
    const int rank = before_[*batched].rank();
    if (integer_or(node, "axis", 0) % rank == 0) return;
    for (std::string& name : node.inputs)
      if (after_[name].rank() == rank && after_[name].shape->front() == Extent{1})
        name = build_("Expand", {name, batch_and(*batched, Shape(rank - 1, 1))});
  }

  Graph& graph_;
  Builder build_{graph_, "batch"};
  const Facts& before_;
  Facts after_;
  int64_t batch_;
};

// Along the axis at which the result then has `shape`. Unset if there is none.
std::optional<Tensor> joined(const Tensor& a, const Tensor& b, const Shape& shape) {
  const auto axis = std::ranges::mismatch(a.shape(), shape).in1 - a.shape().begin();
  Shape twice = a.shape();
  if (axis < a.rank()) twice[axis] *= 2;
  if (axis == a.rank() || twice != shape || a.type() != b.type()) return std::nullopt;
  Tensor both({a.dtype(), shape});
  const int64_t run = element_count({a.shape().begin() + axis, a.shape().end()}) * size_of(a.dtype());
  for (int64_t at = 0; at < a.bytes(); at += run) {
    std::memcpy(both.data() + 2 * at, a.data() + at, run);
    std::memcpy(both.data() + 2 * at + run, b.data() + at, run);
  }
  return both;
}

void check_items(const Model& original, const Model& result, const std::vector<size_t>& batched, int threads) {
  Trial alone(original, threads), together(result, threads);
  const Types types = alone.samples()[0];
  require_agreement(
      "Export it again with a dynamic batch, or pass --no-check to write it all the same", [&](uint32_t seed) {
        const std::vector<Tensor> first = Trial::inputs(types, 2 * seed), other = Trial::inputs(types, 2 * seed + 1);
        std::vector<Tensor> second = first, both = first;
        for (const size_t i : batched) {
          Shape shape = types[i].shape;
          shape[0] *= 2;
          both[i] = joined(first[i], second[i] = other[i], shape).value();
        }
        const std::vector<Tensor> a = alone.run(first), b = alone.run(second), found = together.run(both);
        for (size_t i = 0; i < found.size(); ++i) {
          const std::string problem =
              difference(joined(a[i], b[i], found[i].shape()).value_or(a[i]), found[i], alone.tolerance());
          const std::string second_problem =
              a[i].shape() == found[i].shape() ? difference(b[i], found[i], alone.tolerance()) : "";
          if (!problem.empty() || !second_problem.empty())
            return fmt::format("output \"{}\" of two items is not what each gives alone: it {}",
                               result.graph.outputs[i].name, problem.empty() ? second_problem : problem);
        }
        return std::string();
      });
}

}  // namespace

void make_batch_dynamic(Model& model, bool check, int threads) {
  make_names_unique(model.graph);
  // A batch may vary only by its declaration, with 1 still in the constants. So it is fixed, and then freed.
  const auto has_batch = [](const ValueInfo& input) { return input.shape && input.shape->size() >= 2; };
  if (std::ranges::none_of(model.graph.inputs,
                           [&](const ValueInfo& x) { return has_batch(x) && x.shape->front().extent > 0; }))
    for (ValueInfo& input : model.graph.inputs)
      if (has_batch(input) && input.shape->front().extent < 0) input.shape->front().extent = 1;
  const Model original = model;
  Model wide = model;
  int64_t batch = -1;
  std::vector<size_t> batched;
  Names freed;
  for (size_t i = 0; i < model.graph.inputs.size(); ++i) {
    ValueInfo& input = wide.graph.inputs[i];
    if (!has_batch(input)) continue;
    int64_t& extent = input.shape->front().extent;
    if (batch < 1) batch = extent;
    if (extent < 0 || (extent == batch && batch > 0)) batched.push_back(i);
    if (extent != batch || batch < 1) continue;
    extent *= kTimes;
    freed.push_back(input.name);
  }
  if (batched.empty()) fail("the model has no batch to make dynamic: no input is declared with two axes or more");
  const Facts before = Facts::of_all(original);
  Widening(model, before, wide, batch).run();
  for (const std::string& name : freed) {
    onnx::Dimension& axis = model.graph.inputs[input_named(model, name)].shape->front();
    axis = {-1, axis.symbol.empty() ? "batch" : axis.symbol};
  }
  forget_after(model.graph, freed);
  wide.graph.nodes = model.graph.nodes;
  wide.graph.initializers = model.graph.initializers;
  const Facts after = Facts::of_all(wide);
  try {
    for (const auto& [tensor, fault] : after.faults())
      if (!before.faults().contains(tensor)) fail("{}", fault);
    if (check) check_items(original, model, batched, threads);
  } catch (const Error& error) {
    fail("cannot make the batch dynamic: {}", error.what());
  }
}

}  // namespace planish::edit
