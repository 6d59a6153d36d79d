// Reading files in place, and writing them whole or not at all.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace planish {

// Immutable bytes, kept alive by every copy and slice.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::string contents);
  // Fails with the path and the cause.
  static Bytes map_file(const std::string& path);

  const std::byte* data() const { return data_.get(); }
  size_t size() const { return size_; }
  std::span<const std::byte> span() const { return {data(), size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size_}; }
  Bytes slice(size_t offset, size_t size) const;

  // The bytes at an address that is a multiple of `alignment`, copied only if need be. The pages of a
  // mapped file stop counting as resident when the result is released.
  std::shared_ptr<const std::byte> lease(size_t alignment) const;

 private:
  std::shared_ptr<const std::byte> data_;
  size_t size_ = 0;
  bool mapped_ = false;
};

// Writes a draft (base/draft.h). Until commit() succeeds, whatever is at `path` stays as it was.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  std::string path_;
  std::string temporary_;
  int descriptor_ = -1;
};

void write_file(const std::string& path, std::string_view contents);

}  // namespace planish
