// What the files, folders, globs, cameras and URLs on a command line stand for.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace planish::stream {

struct Source {
  enum class Kind { kPicture, kVideo, kCamera, kStream };
  Kind kind = Kind::kPicture;
  std::string location;  // A path or a URL. It may hold a password: never print it.
  std::string name;      // The same, fit to print.
  // What its results are saved as, with no extension: "day 2/a". Unique among the sources.
  std::string stem;

  // It may be live, and then cannot wait for its turn.
  bool is_feed() const { return kind == Kind::kCamera || kind == Kind::kStream; }
};

struct Sources {
  std::vector<Source> all;
  std::vector<std::string> problems;  // A message for each folder or glob that is unreadable or yields nothing.
};

// A folder stands for the files in and under it that are named as pictures or videos, sorted; hidden ones, links to
// folders and `excluded_folder` are passed over. A name that no file has may be a glob, or the number of a camera.
Sources list_sources(std::span<const std::string> arguments, const std::string& excluded_folder);

// A path in `folder` for the annotated copy of each source. Fails if one of them is one of the sources.
std::vector<std::string> destinations_for(std::span<const Source> sources, const std::string& folder);

}  // namespace planish::stream
