// Rewrites of the ops that only move elements.
#include <algorithm>

#include "ir/build.h"
#include "ir/ops/concat.h"
#include "ir/ops/view.h"
#include "passes/rules.h"

namespace planish {
namespace {

// If b continues a along `axis`, as the parts of a Split do: the view of both.
std::optional<Layout> joined_view(const Value* a, const Value* b, int axis) {
  const View* first = produced_by<View>(a);
  const View* second = produced_by<View>(b);
  if (!first || !second || a->producer->inputs != b->producer->inputs) return std::nullopt;
  Layout both = first->layout;
  both.shape[axis] += b->shape()[axis];
  if (both.sliced(axis, a->shape()[axis], b->shape()[axis]) != second->layout) return std::nullopt;
  return both;
}

}  // namespace

// view(view(x)) -> view(x), and a view that changes nothing -> x
Value* merge_views(Patch& patch, Node& node) {
  const View* outer = node.op.as<View>();
  if (!outer) return nullptr;
  Value* x = node.inputs[0];
  if (outer->layout.shape == x->shape() && outer->layout.offset == 0 && outer->layout.is_dense()) return x;
  const View* inner = produced_by<View>(x);
  if (!inner) return nullptr;
  const std::optional<Layout> both = compose(outer->layout, inner->layout);
  return both ? view(patch.graph(), x->producer->inputs[0], *both) : nullptr;
}

// Equal views of one tensor become one, so that its readers are seen to be siblings.
Value* share_views(Patch& /*patch*/, Node& node) {
  const View* own = node.op.as<View>();
  if (!own) return nullptr;
  constexpr size_t kSearched = 16;  // Keeps the pass linear where a tensor is cut into thousands of parts.
  const std::vector<Node*>& users = node.inputs[0]->users;
  for (size_t i = 0; i < std::min(users.size(), kSearched) && users[i] != &node; ++i)
    if (const View* other = users[i]->op.as<View>(); other && other->layout == own->layout) return users[i]->output();
  return nullptr;
}

// concat(x) -> x, concat(x, empty) -> concat(x), and concat(x[:k], x[k:], y) -> concat(x, y)
Value* tidy_concat(Patch& patch, Node& node) {
  const Concat* concat = node.op.as<Concat>();
  if (!concat || node.output()->count() == 0) return nullptr;
  std::vector<Value*> parts;
  for (Value* input : node.inputs) {
    if (input->count() == 0) continue;
    const std::optional<Layout> both = parts.empty() ? std::nullopt : joined_view(parts.back(), input, concat->axis);
    if (both) {
      parts.back() = view(patch.graph(), input->producer->inputs[0], *both);
    } else {
      parts.push_back(input);
    }
  }
  if (parts.size() == 1) return parts[0];
  return parts.size() < node.inputs.size() ? patch.add(*concat, parts) : nullptr;
}

}  // namespace planish
