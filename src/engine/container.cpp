#include "engine/container.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/math.h"

namespace planish {
namespace {

static_assert(std::endian::native == std::endian::little);

// 0xFF is not UTF-8, which is how ultralytics tells a bare engine from one behind its JSON header.
constexpr std::array<char, 8> kMagic = {'P', 'L', 'A', 'N', '\xff', '\r', '\n', '\x1a'};
constexpr uint64_t kVersion = 1;
constexpr size_t kAlignment = 64;
// The checksum goes block by block, so that neither side holds more than this of a large file.
constexpr size_t kBlockBytes = 1 << 20;

struct Header {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kVersion;
};

struct Footer {
  Section manifest;
  std::array<char, 8> magic = kMagic;
};

template <class T>
std::span<const std::byte> bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

template <class T>
T read_at(const Bytes& bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

Bytes past_json_header(const Bytes& bytes) {
  if (bytes.size() <= 4 || bytes.text()[4] != '{') return bytes;
  const size_t start = 4 + size_t{read_at<uint32_t>(bytes, 0)};
  return start < bytes.size() ? bytes.slice(start, bytes.size() - start) : bytes;
}

Digest checksum_of(const Bytes& bytes) {
  Digest checksum;
  for (size_t offset = 0; offset < bytes.size(); offset += kBlockBytes) {
    const Bytes block = bytes.slice(offset, std::min(kBlockBytes, bytes.size() - offset));
    checksum = checksum.with(Digest::of({block.lease(1).get(), block.size()}));
  }
  return checksum;
}

}  // namespace

ContainerWriter::ContainerWriter(ByteSink sink) : sink_(std::move(sink)) { append(bytes_of(Header())); }

Section ContainerWriter::add(std::span<const std::byte> bytes) {
  constexpr std::array<std::byte, kAlignment> kZeros = {};
  append(std::span(kZeros).first(round_up(static_cast<int64_t>(size_), kAlignment) - size_));
  const Section section{size_, bytes.size()};
  append(bytes);
  return section;
}

void ContainerWriter::finish(std::string_view manifest) {
  append(bytes_of(Footer{add(std::as_bytes(std::span(manifest)))}));
  if (!block_.empty()) flush();
  sink_(bytes_of(checksum_));
}

void ContainerWriter::append(std::span<const std::byte> bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size(), kBlockBytes - block_.size());
    block_.append(reinterpret_cast<const char*>(bytes.data()), count);
    bytes = bytes.subspan(count);
    if (block_.size() == kBlockBytes) flush();
  }
}

void ContainerWriter::flush() {
  checksum_ = checksum_.with(block_);
  sink_(std::as_bytes(std::span(block_)));
  block_.clear();
}

std::optional<Container> Container::open(const Bytes& bytes, const std::string& name) {
  const Bytes file = past_json_header(bytes);
  if (!file.text().starts_with(std::string_view(kMagic.data(), kMagic.size()))) return std::nullopt;
  if (file.size() >= sizeof(Header) && read_at<Header>(file, 0).version > kVersion)
    fail(
        "{} is an engine of format version {}, and Planish {} reads up to version {}: upgrade Planish, or build the "
        "engine again with this release",
        name, read_at<Header>(file, 0).version, PLANISH_VERSION, kVersion);

  const size_t summed = file.size() - sizeof(Digest);
  if (file.size() < sizeof(Header) + sizeof(Footer) + sizeof(Digest) ||
      read_at<Footer>(file, summed - sizeof(Footer)).magic != kMagic)
    fail("{} is truncated or damaged: its {} bytes do not end as an engine does. Copy or build it again", name,
         bytes.size());
  if (checksum_of(file.slice(0, summed)) != read_at<Digest>(file, summed))
    fail("{} is damaged: its checksum does not match. Copy or build the engine again", name);

  Container container;
  container.bytes_ = file;
  container.manifest_ = read_at<Footer>(file, summed - sizeof(Footer)).manifest;
  return container;
}

Bytes Container::section(const Section& section) const {
  if (section.offset > bytes_.size() || section.size > bytes_.size() - section.offset)
    fail("a section of {} bytes at offset {} lies outside the file", section.size, section.offset);
  return bytes_.slice(section.offset, section.size);
}

}  // namespace planish
