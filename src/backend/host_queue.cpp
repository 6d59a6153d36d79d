#include "backend/host_queue.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstring>

namespace planish {
namespace {

template <class T>
Difference difference(const T* found, const T* expected, int64_t count) {
  using Bits = std::array<uint8_t, sizeof(T)>;
  Difference sums;
  for (int64_t i = 0; i < count; ++i) {
    const auto wanted = convert<double>(expected[i]);
    if (std::isfinite(wanted)) sums.norm += wanted * wanted;
    if (std::bit_cast<Bits>(found[i]) == std::bit_cast<Bits>(expected[i])) continue;
    if (std::isnan(wanted) && std::isnan(convert<double>(found[i]))) continue;
    // Two 64-bit integers may differ by less than a double can tell.
    const double gap = std::is_integral_v<T> ? std::max(1.0, std::abs(convert<double>(found[i]) - wanted))
                                             : convert<double>(found[i]) - wanted;
    sums.error += std::isfinite(gap) ? gap * gap : INFINITY;
  }
  return sums;
}

class HostQueue final : public Queue {
 public:
  void upload(std::byte* target, const std::byte* host, int64_t bytes) override { std::copy_n(host, bytes, target); }
  void download(std::byte* host, const std::byte* source, int64_t bytes) override { std::copy_n(source, bytes, host); }
  void synchronize() override {}
  std::unique_ptr<Recording> record(size_t /*count*/, const EnqueueStep& /*enqueue*/) override { return nullptr; }

  double seconds(const std::function<void()>& enqueue) override {
    const auto start = std::chrono::steady_clock::now();
    enqueue();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  void fill(std::byte* target, uint8_t value, int64_t bytes) override {
    if (bytes > 0) std::memset(target, value, bytes);
  }

  void fill_random(std::byte* target, DType dtype, int64_t count, uint32_t seed) override {
    visit_dtype(dtype, [&]<class T>(T) {
      uint64_t state = (seed + uint64_t{1}) * 0x9e3779b97f4a7c15;
      for (int64_t i = 0; i < count; ++i) {
        state = state * 6364136223846793005 + 1442695040888963407;  // Knuth's MMIX generator; its high bits are good.
        const float unit = static_cast<float>(static_cast<int32_t>(state >> 40)) * 0x1p-23F - 1;
        reinterpret_cast<T*>(target)[i] = std::is_integral_v<T> ? convert<T>(unit < 0) : convert<T>(unit);
      }
    });
  }

  Difference compare(const std::byte* found, const std::byte* expected, DType dtype, int64_t count) override {
    // Memory that nothing has written is no valid bool.
    return visit_dtype(dtype == DType::kBool ? DType::kUint8 : dtype, [&]<class T>(T) {
      return difference(reinterpret_cast<const T*>(found), reinterpret_cast<const T*>(expected), count);
    });
  }
};

}  // namespace

std::unique_ptr<Queue> make_host_queue() { return std::make_unique<HostQueue>(); }

}  // namespace planish
