// Content hashes (XXH3, 128 bits). They name cache entries and detect damage; they are not signatures.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace planish {

struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  static Digest of(std::span<const std::byte> bytes);
  static Digest of(std::string_view text) { return of(std::as_bytes(std::span(text))); }
  // The digest of this one followed by more.
  Digest with(const Digest& next) const;
  Digest with(std::string_view text) const { return with(of(text)); }

  std::string hex() const;  // 32 digits.
  auto operator<=>(const Digest&) const = default;
};

}  // namespace planish
