#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/descriptor.h"
#include "base/draft.h"
#include "base/error.h"
#include "base/tensor.h"

namespace planish {
namespace {

// Whole pages, neighbours included: a read-only mapping simply faults them in again.
void evict(const std::byte* data, size_t size) {
  const size_t inset = reinterpret_cast<uintptr_t>(data) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(data - inset), size + inset, MADV_DONTNEED);
}

}  // namespace

Bytes::Bytes(std::string contents) : size_(contents.size()) {
  const auto owner = std::make_shared<const std::string>(std::move(contents));
  data_ = {owner, reinterpret_cast<const std::byte*>(owner->data())};
}

Bytes Bytes::map_file(const std::string& path) {
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status = {};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail("cannot read {}: {}", path, std::strerror(errno));
  if (!S_ISREG(status.st_mode))
    fail("cannot read {}: it is {}", path, S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  Bytes bytes;
  if (status.st_size == 0) return bytes;
  const size_t size = status.st_size;
  const void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (address == MAP_FAILED) fail("cannot read {}: {}", path, std::strerror(errno));
  bytes.data_ = {static_cast<const std::byte*>(address),
                 [size](const std::byte* p) { munmap(const_cast<std::byte*>(p), size); }};
  bytes.size_ = size;
  bytes.mapped_ = true;
  return bytes;
}

Bytes Bytes::slice(size_t offset, size_t size) const {
  PLANISH_ASSERT(offset <= size_ && size <= size_ - offset);
  Bytes part = *this;
  part.data_ = {data_, data() + offset};
  part.size_ = size;
  return part;
}

std::shared_ptr<const std::byte> Bytes::lease(size_t alignment) const {
  if (size_ == 0) return allocate_host(0);
  std::shared_ptr<const std::byte> original = data_;
  if (mapped_) original = {data(), [owner = data_, size = size_](const std::byte* p) { evict(p, size); }};
  if (reinterpret_cast<uintptr_t>(data()) % alignment == 0) return original;
  const std::shared_ptr<std::byte> copy = allocate_host(static_cast<int64_t>(size_));
  std::memcpy(copy.get(), data(), size_);
  return copy;
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)), descriptor_(open_draft(path_, temporary_)) {}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) { write_draft(descriptor_, path_, bytes); }

void AtomicFile::commit() { publish_draft(descriptor_, path_, temporary_); }

void write_file(const std::string& path, std::string_view contents) {
  AtomicFile file(path);
  file.write(contents);
  file.commit();
}

}  // namespace planish
