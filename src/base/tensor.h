// A dense, row-major tensor in host memory.
#pragma once

#include <cstddef>
#include <memory>

#include "base/error.h"
#include "base/shape.h"

namespace planish {

// Uninitialised, and aligned to 64 bytes. Fails with a clear error where the machine lacks the memory.
std::shared_ptr<std::byte> allocate_host(int64_t bytes);

// Copies share their elements. Write only to a tensor that you allocated.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(TensorType type);  // Uninitialised.
  // Over existing memory, aligned for the element type, which `data` keeps alive.
  Tensor(TensorType type, const std::shared_ptr<const std::byte>& data);

  static Tensor zeros(TensorType type);
  // Each value converted to the element type.
  static Tensor from_doubles(TensorType type, std::span<const double> values);
  static Tensor from_integers(TensorType type, std::span<const int64_t> values);

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int rank() const { return type_.rank(); }
  int64_t count() const { return type_.count(); }
  int64_t bytes() const { return type_.bytes(); }

  std::byte* data() const { return data_.get(); }
  template <class T>
  std::span<T> as() const {
    constexpr DType kDType = dtype_of<std::remove_const_t<T>>();
    PLANISH_ASSERT(kDType == dtype());
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(count())};
  }

  Tensor reshaped(Shape shape) const;  // Shares the elements.
  Tensor cast(DType dtype) const;      // Shares them if the type is the same.
  std::vector<double> doubles() const;
  std::vector<int64_t> integers() const;

  // Overwrites the elements with as many others, converted.
  void assign(const Tensor& source) const;
  void assign(std::span<const double> values) const;
  void assign(std::span<const int64_t> values) const;

 private:
  TensorType type_;
  std::shared_ptr<std::byte> data_;
};

}  // namespace planish
