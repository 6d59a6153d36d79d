// The keys of one section of a cfg, read as Darknet reads them: the first of a name counts, and text after a number
// does not. But where Darknet would take nonsense for 0, these fail.
#pragma once

#include <cstdint>

#include "import/config/ini.h"

namespace planish::darknet {

// Of any whole number in a cfg, and of any extent that comes of them.
inline constexpr int64_t kMaxExtent = int64_t{1} << 24;

class Options {
 public:
  explicit Options(const IniSection& section) : section_(&section) {}

  std::string text(std::string_view key, std::string_view fallback = "") const;  // Without blanks or a comment.
  bool has(std::string_view key) const { return !text(key).empty(); }
  std::vector<double> reals(std::string_view key) const;  // Empty if the key is absent.
  std::vector<int64_t> integers(std::string_view key, int64_t least) const;

  double real(std::string_view key, double fallback) const { return has(key) ? reals(key).front() : fallback; }
  int64_t integer(std::string_view key, int64_t fallback, int64_t least = 1) const {
    return has(key) ? integers(key, least).front() : fallback;
  }
  bool flag(std::string_view key, bool fallback = false) const { return integer(key, fallback, -kMaxExtent) != 0; }

 private:
  const IniSection* section_;
};

}  // namespace planish::darknet
