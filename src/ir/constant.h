// A tensor known at compile time, computed only when someone asks for its elements.
#pragma once

#include <functional>

#include "base/file.h"
#include "base/hash.h"
#include "base/tensor.h"

namespace planish {

// Large constants are recipes: folding a batch norm into a weight costs nothing until a kernel packs that weight,
// and nothing at all when the packed weight is already cached under the same id. Cheap to copy.
class Constant {
 public:
  // Constants up to this size are computed at once, kept, and identified by their contents.
  static constexpr int64_t kEagerElements = 64;

  // `fixed` is false for anything that depends on the extents of the model's inputs.
  explicit Constant(Tensor tensor, bool fixed = true);
  // Little-endian elements inside a file, at any alignment.
  Constant(TensorType type, Bytes bytes);
  // Within this process, equal ids must mean equal contents.
  Constant(TensorType type, Digest id, std::function<Tensor()> compute, bool fixed = true);

  const TensorType& type() const { return state_->type; }
  const Digest& id() const { return state_->id; }
  bool fixed() const { return state_->fixed; }
  int depth() const { return state_->depth; }  // Of the recipe: 0 if it needs no other constant.
  // Computed anew at each call, unless the constant is small or was made from a tensor. Never write to it.
  Tensor tensor() const { return state_->compute(); }

  // The result of `compute` on the sources' tensors. `recipe` must tell this computation from all others.
  static Constant derived(TensorType type, std::string_view recipe, std::vector<Constant> sources,
                          std::function<Tensor(std::span<const Tensor>)> compute);

 private:
  struct State {
    TensorType type;
    Digest id;
    std::function<Tensor()> compute;
    bool fixed = true;
    int depth = 0;
  };
  explicit Constant(State state);

  std::shared_ptr<const State> state_;
};

}  // namespace planish
