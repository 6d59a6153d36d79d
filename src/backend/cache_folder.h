// Where timings and compiled kernels are kept between processes.
#pragma once

#include <optional>
#include <string>

#include "base/file.h"

namespace planish {

// $PLANISH_CACHE_DIR, else $XDG_CACHE_HOME/planish, else ~/.cache/planish. Empty if there is not even a $HOME.
std::string cache_folder();

// Entries lie under that folder; `name` is a relative path. Each carries a checksum, and is replaced atomically. A
// cache only saves time: a missing or damaged entry is a miss, and a folder that cannot be written gets one notice.
std::optional<Bytes> read_cache_entry(const std::string& name);
void write_cache_entry(const std::string& name, std::string_view contents);

// A log is an entry that grows, and whose lines must check themselves. A missing one is empty.
Bytes read_cache_log(const std::string& name);
void append_to_cache_log(const std::string& name, std::string_view lines);

// In one write, so that those of other processes come before it or after. Makes the file if need be, or fails.
void append_to_file(const std::string& path, std::string_view text);

}  // namespace planish
