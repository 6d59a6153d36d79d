#include "vision/sources.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "vision/image.h"

namespace planish::vision {
namespace {

namespace fs = std::filesystem;

// Returns how many files it passed over for their extension.
size_t add_folder(Sources& sources, const fs::path& folder, const fs::path& excluded) {
  std::error_code error;
  std::vector<fs::directory_entry> entries;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator(); entry.increment(error))
    if (!entry->path().filename().native().starts_with('.')) entries.push_back(*entry);
  if (error) sources.problems.push_back(fmt::format("cannot read {}: {}", folder.native(), error.message()));
  std::ranges::sort(entries);

  size_t others = 0;
  for (const fs::directory_entry& entry : entries) {
    if (entry.is_directory(error)) {
      if (!entry.is_symlink(error) && !fs::equivalent(entry, excluded, error))
        others += add_folder(sources, entry, excluded);
    } else if (format_by_extension(entry.path()) != ImageFormat::kOther) {
      sources.files.push_back(entry.path());
    } else {
      ++others;
    }
  }
  return others;
}

// With links followed. The folder need not exist yet: "photos/new/.." will be "photos".
fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::weakly_canonical(fs::absolute(path, error), error), error);
  return error ? path : real;
}

}  // namespace

Sources list_sources(std::span<const std::string> paths, const std::string& excluded_folder) {
  Sources sources;
  for (const std::string& path : paths) {
    if (std::error_code error; !fs::is_directory(path, error)) {
      sources.files.push_back(path);
      continue;
    }
    const size_t before = sources.files.size() + sources.problems.size();
    const size_t others = add_folder(sources, path, excluded_folder);
    if (sources.files.size() + sources.problems.size() == before)
      sources.problems.push_back(fmt::format("the folder {} holds no .jpg, .jpeg or .png file", path));
    else if (others > 0)
      notice(fmt::format("{}: files passed over for not being named as JPEG or PNG: {}", path, others));
  }
  return sources;
}

std::vector<std::string> destinations_for(std::span<const std::string> files, const std::string& folder) {
  std::set<fs::path> originals;
  for (const std::string& file : files) originals.insert(resolved(file));
  std::map<std::string, int> uses;  // By name, so that many files of one name take linear time.
  std::vector<std::string> destinations;
  for (const std::string& file : files) {
    fs::path name = fs::path(file).filename();
    if (format_by_extension(name) == ImageFormat::kOther) name += ".jpg";
    fs::path unique = name;
    for (int& count = uses[name]; uses[unique] > 0;)
      unique = fmt::format("{}-{}{}", name.stem().native(), ++count, name.extension().native());
    uses[unique] = 1;
    const fs::path destination = folder / unique;
    if (originals.contains(resolved(destination)))
      fail("saving into {} would overwrite the source {}. Choose another folder", folder, destination.native());
    destinations.push_back(destination);
  }
  return destinations;
}

}  // namespace planish::vision
