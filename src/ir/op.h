// Any core op, held by value.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace planish {

using Types = std::span<const TensorType>;
using Tensors = std::span<const Tensor>;

// A core op is a plain struct in ir/ops/, with these members:
//
//   static constexpr std::string_view kName;
//   std::string attributes() const;                       // Every attribute, as text: it keys caches.
//   std::vector<TensorType> infer(Types inputs) const;    // Fails, with the real shapes, on inputs that do not fit.
//   void reference(Tensors inputs, Tensors outputs) const;  // Plain loops; fills outputs of the inferred types.
class Op {
 public:
  template <class T, class = decltype(T::kName)>
  Op(T op) : held_(std::make_shared<const Holder<T>>(std::move(op))) {}  // NOLINT(google-explicit-constructor)

  // Null if it is another op.
  template <class T>
  const T* as() const {
    return name() == T::kName ? &static_cast<const Holder<T>&>(*held_).op : nullptr;
  }

  std::string_view name() const { return held_->name; }
  std::string attributes() const { return held_->attributes(); }
  std::string text() const { return std::string(name()) + "(" + attributes() + ")"; }
  std::vector<TensorType> infer(Types inputs) const { return held_->infer(inputs); }
  // Infers, allocates and runs the reference, which is skipped if no output has an element.
  std::vector<Tensor> evaluate(Tensors inputs) const;

 private:
  struct Interface {
    std::string_view name;
    explicit Interface(std::string_view name) : name(name) {}
    virtual ~Interface() = default;
    virtual std::string attributes() const = 0;
    virtual std::vector<TensorType> infer(Types inputs) const = 0;
    virtual void reference(Tensors inputs, Tensors outputs) const = 0;
  };
  template <class T>
  struct Holder final : Interface {
    T op;
    explicit Holder(T op) : Interface(T::kName), op(std::move(op)) {}
    std::string attributes() const override { return op.attributes(); }
    std::vector<TensorType> infer(Types inputs) const override { return op.infer(inputs); }
    void reference(Tensors inputs, Tensors outputs) const override { op.reference(inputs, outputs); }
  };

  std::shared_ptr<const Interface> held_;
};

}  // namespace planish
