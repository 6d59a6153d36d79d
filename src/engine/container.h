// The outer layer of an engine file: aligned sections, a manifest and a checksum. docs/engine-file.md specifies it.
#pragma once

#include <functional>
#include <optional>

#include "base/file.h"
#include "base/hash.h"

namespace planish {

struct Section {
  uint64_t offset = 0;  // From the magic number.
  uint64_t size = 0;
};

using ByteSink = std::function<void(std::span<const std::byte>)>;

class ContainerWriter {
 public:
  explicit ContainerWriter(ByteSink sink);

  Section add(std::span<const std::byte> bytes);
  void finish(std::string_view manifest);

 private:
  void append(std::span<const std::byte> bytes);
  void flush();

  ByteSink sink_;
  std::string block_;  // Not yet summed or written.
  Digest checksum_;
  uint64_t size_ = 0;
};

class Container {
 public:
  // Nothing if the bytes are not an engine file. Fails on one that is damaged or too new.
  static std::optional<Container> open(const Bytes& bytes, const std::string& name);

  Bytes manifest() const { return section(manifest_); }
  Bytes section(const Section& section) const;  // Fails if it lies outside the file.

 private:
  Bytes bytes_;
  Section manifest_;
};

}  // namespace planish
