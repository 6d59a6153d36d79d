// Places are handed out from the outputs backwards: a Concat offers each input its slice, and a view that only
// rearranges offers its source the same elements. Whatever declines gets a buffer of its own, and is copied.
#include "engine/placement.h"

#include <algorithm>

#include "base/math.h"
#include "engine/storage.h"
#include "ir/ops/attention.h"
#include "ir/ops/best_class.h"
#include "ir/ops/concat.h"
#include "ir/ops/conv.h"
#include "ir/ops/gather.h"
#include "ir/ops/matmul.h"
#include "ir/ops/norm.h"
#include "ir/ops/plugin.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/pool.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/softmax.h"
#include "ir/ops/suppress.h"
#include "ir/ops/view.h"

namespace planish {
namespace {

// These become Pointwise steps, if anything, which take every layout and type.
bool is_elementwise(const Op& op) { return op.as<Pointwise>() || op.as<View>() || op.as<Concat>(); }

Arrangement output_arrangement(const Op& op) {
  if (op.as<Conv>() || op.as<Pool>()) return Arrangement::kPixels;
  if (op.as<Norm>() || op.as<Attention>()) return Arrangement::kRows;
  const bool strided = is_elementwise(op) || op.as<MatMul>() || op.as<Reduce>() || op.as<Softmax>() ||
                       op.as<Gather>() || op.as<Resize>();
  return strided ? Arrangement::kAny : Arrangement::kDense;
}

}  // namespace

Arrangement input_arrangement(const Node& node, size_t index) {
  if (is_mask(node, index)) return Arrangement::kAny;
  if (index == 0 && (node.op.as<BestClass>() || node.op.as<Suppress>())) return Arrangement::kAny;
  if (!node.op.as<Conv>()) return output_arrangement(node.op);
  if (index == 0) return is_stem(node) ? Arrangement::kAny : Arrangement::kPixels;
  return index < Conv::kOperands ? Arrangement::kDense : Arrangement::kAny;
}

Placement::Placement(const Graph& graph, std::span<Node* const> nodes, const Precisions& precisions,
                     int64_t pixel_alignment)
    : graph_(graph),
      precisions_(precisions),
      pixel_alignment_(pixel_alignment),
      storage_(storage_types(graph, nodes, precisions)),
      channels_last_(graph.value_count()),
      wants_pixels_(graph.value_count()),
      view_depth_(graph.value_count()),
      written_by_source_(graph.value_count()),
      places_(graph.value_count()) {
  find_channels_last(nodes);
  for (const Node* node : nodes)
    if (node->op.as<View>()) view_depth_[node->output()->id] = view_depth_[node->inputs[0]->id] + 1;
  for (const Value* input : graph.inputs())
    places_[input->id] = new_buffer(input->dtype(), input->shape(), Arrangement::kDense);
  for (const Value* output : graph.outputs())
    try_place(output, new_buffer(output->dtype(), output->shape(), Arrangement::kDense));
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node)
    (*node)->op.as<View>() ? place_view(**node) : place_results(**node);
}

void Placement::find_channels_last(std::span<Node* const> nodes) {
  for (const Node* node : nodes) {
    if (input_arrangement(*node, 0) == Arrangement::kPixels) wants_pixels_[node->inputs[0]->id] = true;
    for (const Value* output : node->outputs) {
      if (output->rank() < 3) continue;
      const auto leads = [&](const Value* input) {
        return channels_last_[input->id] && input->rank() == output->rank();
      };
      bool last = output_arrangement(node->op) == Arrangement::kPixels;
      if (const View* view = node->op.as<View>()) {
        const Value* source = node->inputs[0];
        const Shape& shape = source->shape();
        const std::optional<Layout> layout = compose(
            view->layout, channels_last_[source->id] ? Layout::channels_last(shape, shape[1]) : Layout::dense(shape));
        last = layout ? layout->strides[1] == 1 : leads(source);
      } else if (output_arrangement(node->op) == Arrangement::kAny && !node->op.as<MatMul>()) {
        last = std::any_of(node->inputs.begin(), node->inputs.end(), leads);
      }
      channels_last_[output->id] = last;
    }
  }
  // A slice of channels is aligned only if the whole is.
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const View* view = (*node)->op.as<View>();
    if (!view || !wants_pixels_[(*node)->output()->id]) continue;
    const Value* source = (*node)->inputs[0];
    if (view->layout.strides == dense_strides(source->shape())) wants_pixels_[source->id] = true;
  }
}

void Placement::place_view(const Node& node) {
  const Value* value = node.output();
  const Value* source = node.inputs[0];
  std::optional<Place>& own = places_[value->id];
  // Reading through views is recursive and repeated for each reader, so a long chain of them is cut.
  constexpr int kLongestChain = 16;
  if (!own && view_depth_[value->id] % kLongestChain == 0)
    own = new_buffer(storage_[value->id], value->shape(), Arrangement::kDense);
  if (!own && !wants_pixels_[value->id]) return;
  const std::optional<Layout> undo = inverse(node.op.as<View>()->layout, source->shape());
  if (!undo) return;

  const DType dtype = storage_[value->id];
  const int next_buffer = static_cast<int>(buffer_bytes_.size());
  const Place wanted = own ? *own : Place{next_buffer, dtype, own_layout(dtype, value->shape(), Arrangement::kPixels)};
  const std::optional<Layout> layout = compose(*undo, wanted.layout);
  if (!layout || !try_place(source, {wanted.buffer, wanted.dtype, *layout})) return;
  if (!own) own = new_buffer(dtype, value->shape(), Arrangement::kPixels);
  written_by_source_[value->id] = true;
}

void Placement::place_results(const Node& node) {
  for (const Value* value : node.outputs) {
    if (places_[value->id]) continue;
    Arrangement arrangement = output_arrangement(node.op);
    if (arrangement == Arrangement::kAny && wants_pixels_[value->id]) arrangement = Arrangement::kPixels;
    places_[value->id] = new_buffer(storage_[value->id], value->shape(), arrangement);
    if (arrangement == Arrangement::kAny && channels_last_[value->id])
      places_[value->id]->layout = Layout::channels_last(value->shape(), value->shape()[1]);
    // Heads lie side by side, as the product that follows them reads them.
    if (node.op.as<Attention>() && value->rank() > 2) {
      Layout& layout = places_[value->id]->layout;
      const auto head = layout.strides.end() - 3;
      head[0] = head[1];
      head[1] *= layout.shape.end()[-3];
    }
  }
  if (const Concat* concat = node.op.as<Concat>()) {
    const Place whole = *places_[node.output()->id];
    int64_t start = 0;
    for (const Value* part : node.inputs) {
      const int64_t extent = part->shape()[concat->axis];
      try_place(part, {whole.buffer, whole.dtype, whole.layout.sliced(concat->axis, start, extent)});
      start += extent;
    }
  }
}

bool Placement::try_place(const Value* value, const Place& place) {
  if (!value->producer || places_[value->id] || value->count() == 0) return false;
  const Op& op = value->producer->op;
  // Another type than its own is for a tensor with one reader, who asks for it.
  const bool one_reader = value->users.size() + (value->is_output ? 1 : 0) == 1;
  const bool can_convert = one_reader && !op.as<Plugin>() && (is_elementwise(op) || is_working_type(place.dtype));
  const bool stays_wide = !is_elementwise(op) && precisions_.is_wide(*value->producer);
  if (place.dtype != storage_[value->id] && (!can_convert || stays_wide)) return false;
  if (!suits(place, output_arrangement(op))) return false;
  if (wants_pixels_[value->id] && !suits(place, Arrangement::kPixels)) return false;
  places_[value->id] = place;
  return true;
}

Place Placement::output(size_t index) const {
  const Value* value = graph_.outputs()[index];
  return {static_cast<int>(graph_.inputs().size() + index), value->dtype(), Layout::dense(value->shape())};
}

bool Placement::suits(const Place& place, Arrangement arrangement) const {
  const Layout& layout = place.layout;
  const auto aligned = [&](int64_t elements) { return elements * size_of(place.dtype) % pixel_alignment_ == 0; };
  if (arrangement == Arrangement::kRows) {
    for (int axis = 0; axis + 1 < layout.rank(); ++axis)
      if (layout.shape[axis] != 1 && !aligned(layout.strides[axis])) return false;
    return (layout.shape.back() == 1 || layout.strides.back() == 1) && aligned(layout.offset);
  }
  if (arrangement != Arrangement::kPixels) return arrangement == Arrangement::kAny || layout.is_dense();
  const std::optional<int64_t> pitch = layout.pixel_pitch();
  return pitch && aligned(*pitch) && aligned(layout.offset);
}

bool Placement::is_working_type(DType dtype) const {
  return !computes_as_float32(dtype) || dtype == DType::kFloat32 || dtype == precisions_.narrow_type();
}

Layout Placement::own_layout(DType dtype, const Shape& shape, Arrangement arrangement) const {
  const auto padded = [&](int64_t extent) { return round_up(extent, ceil_div(pixel_alignment_, size_of(dtype))); };
  if (arrangement == Arrangement::kPixels) return Layout::channels_last(shape, padded(shape[1]));
  Shape room = shape;
  if (arrangement == Arrangement::kRows) room.back() = padded(room.back());
  return {shape, dense_strides(room)};
}

Place Placement::new_buffer(DType dtype, const Shape& shape, Arrangement arrangement) {
  const Layout layout = own_layout(dtype, shape, arrangement);
  buffer_bytes_.push_back(layout.end() * size_of(dtype));
  return {static_cast<int>(buffer_bytes_.size()) - 1, dtype, layout};
}

}  // namespace planish
