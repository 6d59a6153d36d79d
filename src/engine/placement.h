// Where each tensor lies. This is what turns Concat, Split and Slice into offsets, and keeps activations channels-last.
#pragma once

#include "backend/step.h"
#include "engine/precisions.h"

namespace planish {

struct Place {
  int buffer = -1;
  DType dtype = DType::kFloat32;
  Layout layout;

  bool operator==(const Place&) const = default;
};

// What an op asks of the layout of an operand; see Step.
enum class Arrangement { kAny, kPixels, kRows, kDense };
Arrangement input_arrangement(const Node& node, size_t index);

class Placement {
 public:
  // `nodes` are the graph's, sorted. `precisions` must outlive this. `pixel_alignment` is in bytes.
  Placement(const Graph& graph, std::span<Node* const> nodes, const Precisions& precisions, int64_t pixel_alignment);

  // Unset for a constant, and for a view that is read through to its source.
  const std::optional<Place>& of(const Value* value) const { return places_[value->id]; }
  // Whether a view that has a place must be copied there, as its source lies elsewhere.
  bool needs_copy(const Value* view) const { return of(view) && !written_by_source_[view->id]; }
  Place output(size_t index) const;
  bool suits(const Place& place, Arrangement arrangement) const;
  // Whether ops other than Pointwise can read and write this type.
  bool is_working_type(DType dtype) const;

  Place new_buffer(DType dtype, const Shape& shape, Arrangement arrangement);
  const std::vector<int64_t>& buffer_bytes() const { return buffer_bytes_; }  // Numbered as in a Schedule.

 private:
  void find_channels_last(std::span<Node* const> nodes);
  void place_view(const Node& node);
  void place_results(const Node& node);
  bool try_place(const Value* value, const Place& place);
  Layout own_layout(DType dtype, const Shape& shape, Arrangement arrangement) const;

  const Graph& graph_;
  const Precisions& precisions_;
  const int64_t pixel_alignment_;
  // By Value::id.
  const std::vector<DType> storage_;
  std::vector<bool> channels_last_;  // As its producer's inputs lie.
  std::vector<bool> wants_pixels_;   // A reader needs Arrangement::kPixels.
  std::vector<int> view_depth_;      // How many views in a row lead to it, itself included.
  std::vector<bool> written_by_source_;
  std::vector<std::optional<Place>> places_;
  std::vector<int64_t> buffer_bytes_;
};

}  // namespace planish
