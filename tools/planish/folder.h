// The folders that results are written into.
#pragma once

#include <filesystem>

#include "base/error.h"
#include "base/file.h"

namespace planish::cli {

// Creates the folder and its parents. Fails unless a file can then be written in it.
inline void make_output_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot create the folder {}: {}", folder.native(), error.message());
  const AtomicFile trial(folder / ".planish");
}

}  // namespace planish::cli
