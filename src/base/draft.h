// A draft is a file that has no name until it is whole, so nothing remains of it however its writer ends.
//
// AtomicFile wraps these. They are for a draft whose descriptor another process needs. Errors name `path`.
#pragma once

#include <span>
#include <string>

namespace planish {

// Returns the descriptor of a draft for `path`. The caller closes that, and removes `temporary` unless it is empty: it
// is the name that a draft must have on a file system like NFS.
int open_draft(const std::string& path, std::string& temporary);
void write_draft(int descriptor, const std::string& path, std::span<const std::byte> bytes);
// Puts it on the disk, and then in the place of whatever is at `path`.
void publish_draft(int descriptor, const std::string& path, std::string& temporary);

}  // namespace planish
