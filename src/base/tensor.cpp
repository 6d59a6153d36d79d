#include "base/tensor.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/math.h"
#include "base/memory_limit.h"

namespace planish {
namespace {

// From this size up, memory is mapped: it returns to the system when freed, which malloc's often does not.
constexpr int64_t kMappedBytes = 256 << 10;
constexpr int64_t kHugePageBytes = 2 << 20;

void convert_elements(const void* source, DType from, void* target, DType to, int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(target, source, count * size_of(to));
    return;
  }
  visit_dtype(from, [&]<class From>(From) {
    visit_dtype(to, [&]<class To>(To) {
      for (int64_t i = 0; i < count; ++i)
        static_cast<To*>(target)[i] = convert<To>(static_cast<const From*>(source)[i]);
    });
  });
}

}  // namespace

std::shared_ptr<std::byte> allocate_host(int64_t bytes) {
  const bool fits = bytes <= largest_host_allocation();
#ifdef PLANISH_SANITIZE
  // AddressSanitizer would see no overrun into padding, or of mapped memory.
  if (void* memory = nullptr; fits && posix_memalign(&memory, 64, bytes) == 0)
    return {static_cast<std::byte*>(memory), [](std::byte* p) { std::free(p); }};
#endif
  if (fits && bytes < kMappedBytes) {
    if (void* memory = std::aligned_alloc(64, round_up(std::max<int64_t>(bytes, 1), 64)))
      return {static_cast<std::byte*>(memory), [](std::byte* p) { std::free(p); }};
  } else if (fits) {
    const int64_t room = bytes + kHugePageBytes;
    if (void* memory = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memory != MAP_FAILED) {
      // Huge pages take fewer faults to fill, and fewer entries of the TLB to walk. It is only advice.
      std::byte* start = static_cast<std::byte*>(memory) + -reinterpret_cast<uintptr_t>(memory) % kHugePageBytes;
      madvise(start, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
      return {start, [memory, room](std::byte*) { munmap(memory, room); }};
    }
  }
  fail("out of memory: cannot allocate {} MiB on the host", ceil_div(bytes, 1 << 20));
}

Tensor::Tensor(TensorType type) : type_(std::move(type)), data_(allocate_host(type_.bytes())) {}

Tensor::Tensor(TensorType type, const std::shared_ptr<const std::byte>& data)
    : type_(std::move(type)), data_(std::const_pointer_cast<std::byte>(data)) {}

Tensor Tensor::zeros(TensorType type) {
  Tensor tensor(std::move(type));
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::from_doubles(TensorType type, std::span<const double> values) {
  Tensor tensor(std::move(type));
  tensor.assign(values);
  return tensor;
}

Tensor Tensor::from_integers(TensorType type, std::span<const int64_t> values) {
  Tensor tensor(std::move(type));
  tensor.assign(values);
  return tensor;
}

Tensor Tensor::reshaped(Shape shape) const {
  PLANISH_ASSERT(element_count(shape) == count());
  return {{dtype(), std::move(shape)}, data_};
}

Tensor Tensor::cast(DType dtype) const {
  if (dtype == type_.dtype) return *this;
  Tensor result({dtype, shape()});
  result.assign(*this);
  return result;
}

std::vector<double> Tensor::doubles() const {
  std::vector<double> values(count());
  convert_elements(data(), dtype(), values.data(), DType::kFloat64, count());
  return values;
}

std::vector<int64_t> Tensor::integers() const {
  std::vector<int64_t> values(count());
  convert_elements(data(), dtype(), values.data(), DType::kInt64, count());
  return values;
}

void Tensor::assign(const Tensor& source) const {
  PLANISH_ASSERT(source.count() == count());
  convert_elements(source.data(), source.dtype(), data(), dtype(), count());
}

void Tensor::assign(std::span<const double> values) const {
  PLANISH_ASSERT(values.size() == count());
  convert_elements(values.data(), DType::kFloat64, data(), dtype(), count());
}

void Tensor::assign(std::span<const int64_t> values) const {
  PLANISH_ASSERT(values.size() == count());
  convert_elements(values.data(), DType::kInt64, data(), dtype(), count());
}

}  // namespace planish
