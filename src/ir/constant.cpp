#include "ir/constant.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <map>

namespace planish {
namespace {

// A deeper recipe is computed at once: evaluation recurses, and repeats the floats that two branches share.
constexpr int kMaxDepth = 12;

Digest id_of(const Tensor& tensor) {
  return Digest::of({tensor.data(), static_cast<size_t>(tensor.bytes())}).with(to_string(tensor.type()));
}

// Hashing a model's weights would read them all.
Digest unique_id() {
  static std::atomic<uint64_t> next = 0;
  return {.low = ++next};
}

// While one recipe is evaluated, keeps its computed integers and booleans: the branches of index arithmetic share much.
// Floats may be weights, which are not to be resident twice.
class Evaluation {
 public:
  Evaluation() { ++nesting_; }
  Evaluation(const Evaluation&) = delete;
  ~Evaluation() {
    if (--nesting_ == 0) known_.clear();
  }

  Tensor of(const Constant& constant) const {
    if (constant.depth() == 0 || is_float(constant.type().dtype)) return constant.tensor();
    const auto found = known_.find(constant.id());
    return found != known_.end() ? found->second : known_.emplace(constant.id(), constant.tensor()).first->second;
  }

 private:
  static inline thread_local int nesting_ = 0;
  static inline thread_local std::map<Digest, Tensor> known_;
};

}  // namespace

Constant::Constant(State state) {
  if (state.type.count() <= kEagerElements || state.depth > kMaxDepth) {
    *this = Constant(state.compute(), state.fixed);
  } else {
    state_ = std::make_shared<const State>(std::move(state));
  }
}

Constant::Constant(Tensor tensor, bool fixed) {
  State state{.type = tensor.type(), .id = id_of(tensor), .fixed = fixed};
  state.compute = [tensor = std::move(tensor)] { return tensor; };
  state_ = std::make_shared<const State>(std::move(state));
}

Constant::Constant(TensorType type, Bytes bytes)
    : Constant(type, unique_id(), [type, bytes = std::move(bytes)] {
        PLANISH_ASSERT(bytes.size() == type.bytes());
        return Tensor(type, bytes.lease(size_of(type.dtype)));
      }) {}

Constant::Constant(TensorType type, Digest id, std::function<Tensor()> compute, bool fixed)
    : Constant(State{std::move(type), id, std::move(compute), fixed}) {}

Constant Constant::derived(TensorType type, std::string_view recipe, std::vector<Constant> sources,
                           std::function<Tensor(std::span<const Tensor>)> compute) {
  State state{.id = Digest::of(recipe).with(to_string(type))};
  state.type = std::move(type);
  // More than two computed floats add more than one level, so that a recipe takes about 2^depth evaluations at most.
  uint64_t evaluations = 0;
  for (const Constant& source : sources) {
    state.id = state.id.with(source.id());
    state.fixed = state.fixed && source.fixed();
    state.depth = std::max(state.depth, source.depth() + 1);
    if (source.depth() > 0 && is_float(source.type().dtype)) evaluations += uint64_t{1} << source.depth();
  }
  if (evaluations > 0) state.depth = std::max<int>(state.depth, std::bit_width(evaluations - 1));
  state.compute = [sources = std::move(sources), compute = std::move(compute)] {
    const Evaluation evaluation;
    std::vector<Tensor> tensors;
    tensors.reserve(sources.size());
    for (const Constant& source : sources) tensors.push_back(evaluation.of(source));
    return compute(tensors);
  };
  return Constant(std::move(state));
}

}  // namespace planish
