// Which pictures a list of files and folders means, and where their annotated copies go.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace planish::vision {

struct Sources {
  std::vector<std::string> files;
  std::vector<std::string> problems;  // A message for each folder that is unreadable or holds no picture.
};

// A folder stands for the files in and under it that are named as JPEG or PNG, sorted; hidden ones, links to folders
// and `excluded_folder` are passed over. Anything else is taken to be a picture, and not checked.
Sources list_sources(std::span<const std::string> paths, const std::string& excluded_folder);

// A path in `folder` for each file: its own name, numbered ("a-2.jpg") where an earlier file has that name too.
// Fails if one of them is one of the files.
std::vector<std::string> destinations_for(std::span<const std::string> files, const std::string& folder);

}  // namespace planish::vision
