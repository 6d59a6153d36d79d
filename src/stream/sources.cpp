#include "stream/sources.h"

#include <glob.h>
#include <strings.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "stream/url.h"
#include "vision/image.h"

namespace planish::stream {
namespace {

namespace fs = std::filesystem;
using Kind = Source::Kind;

constexpr std::string_view kCameraPrefix = "/dev/video";

std::optional<Kind> kind_by_extension(const fs::path& path) {
  constexpr const char* kPictures[] = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".heic"};
  constexpr const char* kVideos[] = {".mp4",  ".m4v",  ".mov",  ".mkv",  ".webm",  ".avi",  ".mpg",
                                     ".mpeg", ".ts",   ".mts",  ".flv",  ".wmv",   ".m2ts", ".3gp",
                                     ".gif",  ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg"};
  const auto matches = [ours = path.extension()](const char* known) { return strcasecmp(known, ours.c_str()) == 0; };
  if (std::ranges::any_of(kPictures, matches)) return Kind::kPicture;
  if (std::ranges::any_of(kVideos, matches)) return Kind::kVideo;
  return std::nullopt;
}

// With links followed. The folder need not exist yet: "photos/new/.." will be "photos".
fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::weakly_canonical(fs::absolute(path, error), error), error);
  return error ? path : real;
}

// Of a file that was asked for by name. One that cannot be read is a picture, whose reader will say why.
Kind kind_of_file(const fs::path& path) {
  if (const std::optional<Kind> kind = kind_by_extension(path)) return *kind;
  if (resolved(path).native().starts_with(kCameraPrefix)) return Kind::kCamera;
  if (std::error_code error; !fs::is_regular_file(path, error)) return Kind::kPicture;
  std::string start(16, '\0');
  const bool long_enough = std::ifstream(path).read(start.data(), std::ssize(start)).good();
  return long_enough && vision::format_by_contents(start) == vision::ImageFormat::kOther ? Kind::kVideo
                                                                                         : Kind::kPicture;
}

std::string escaped(const std::string& path) {
  std::string pattern;
  for (const char letter : path) pattern += letter == '/' ? std::string("/") : std::string{'\\', letter};
  return pattern;
}

// As the shell does it, where "**/" is any depth of folders.
std::vector<std::string> matches_of(const std::string& pattern) {
  std::vector<std::string> paths;
  if (const size_t stars = pattern.find("**/"); stars != std::string::npos) {
    paths = matches_of(pattern.substr(0, stars) + pattern.substr(stars + 3));
    for (const std::string& folder : matches_of(pattern.substr(0, stars) + "*"))
      if (std::error_code error; fs::is_directory(fs::symlink_status(folder, error)))
        std::ranges::copy(matches_of(escaped(folder) + "/" + pattern.substr(stars)), std::back_inserter(paths));
  } else {
    glob_t found = {};
    if (glob(pattern.c_str(), GLOB_NOSORT | GLOB_BRACE | GLOB_TILDE, nullptr, &found) == 0)
      paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
  }
  std::ranges::sort(paths);
  return paths;
}

class Lister {
 public:
  explicit Lister(const std::string& excluded) : excluded_(excluded) {}

  void add_argument(const std::string& text) {
    std::error_code error;
    if (fs::is_directory(text, error))
      add_many(fmt::format("the folder {} holds", text), [&] { add_folder(text, ""); });
    else if (fs::exists(text, error))
      add(kind_of_file(text), text, fs::path(text).filename());
    else if (is_url(text))
      add_url(text);
    else if (!text.empty() && text.find_first_not_of("0123456789") == std::string::npos)
      add(Kind::kCamera, std::string(kCameraPrefix) + text, "video" + text);
    else if (text.find_first_of("*?[{") != std::string::npos)
      add_many(fmt::format("there is no file {}, and as a pattern it matches", text), [&] {
        for (const fs::path path : matches_of(text)) add_entry(fs::directory_entry(path, error), "");
      });
    else
      add(Kind::kPicture, text, fs::path(text).filename());
  }

  Sources sources;

 private:
  void add(Kind kind, const std::string& location, fs::path saved_as) {
    const std::string stem = saved_as.replace_extension();
    std::string unique = stem;
    for (int& count = uses_[stem]; uses_[unique] > 0;) unique = fmt::format("{}-{}", stem, ++count);
    uses_[unique] = 1;
    sources.all.push_back({kind, location, without_secrets(location), unique});
  }

  void add_url(const std::string& url) {
    constexpr size_t kLongestStem = 100;
    const std::string shown = without_secrets(url);
    const std::string path = shown.substr(0, shown.find('?'));
    std::string stem = path.substr(path.find("//"), kLongestStem);
    stem.erase(0, stem.find_first_not_of("/*@"));
    std::ranges::replace_if(
        stem, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    add(kind_by_extension(path) == Kind::kPicture ? Kind::kPicture : Kind::kStream, url, stem);
  }

  template <class Add>
  void add_many(const std::string& subject, const Add& add_all) {
    const size_t before = sources.all.size() + sources.problems.size();
    others_ = 0;
    add_all();
    if (sources.all.size() + sources.problems.size() == before)
      sources.problems.push_back(subject + " no picture or video");
    else if (others_ > 0)
      notice(fmt::format("files passed over for not being named as pictures or videos: {}", others_));
  }

  // `within` is where the entry's results go, so that they mirror the folders.
  void add_entry(const fs::directory_entry& entry, const fs::path& within) {
    std::error_code error;
    const fs::path saved_as = within / entry.path().filename();
    if (entry.is_directory(error)) {
      if (!entry.is_symlink(error) && !fs::equivalent(entry, excluded_, error)) add_folder(entry, saved_as);
    } else if (const std::optional<Kind> kind = kind_by_extension(entry)) {
      add(*kind, entry.path(), saved_as);
    } else {
      ++others_;
    }
  }

  void add_folder(const fs::path& folder, const fs::path& within) {
    std::error_code error;
    std::vector<fs::directory_entry> entries;
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
         entry.increment(error))
      if (!entry->path().filename().native().starts_with('.')) entries.push_back(*entry);
    if (error) sources.problems.push_back(fmt::format("cannot read {}: {}", folder.native(), error.message()));
    std::ranges::sort(entries);
    for (const fs::directory_entry& entry : entries) add_entry(entry, within);
  }

  fs::path excluded_;
  std::map<std::string, int> uses_;  // By stem, so that many files of one name take linear time.
  size_t others_ = 0;
};

std::string saved_extension(const Source& source) {
  if (source.kind != Kind::kPicture) return ".mp4";
  const bool writable = vision::format_by_extension(source.name) != vision::ImageFormat::kOther;
  return writable ? source.name.substr(source.name.rfind('.')) : ".jpg";
}

}  // namespace

Sources list_sources(std::span<const std::string> arguments, const std::string& excluded_folder) {
  Lister lister(excluded_folder);
  for (const std::string& argument : arguments) lister.add_argument(argument);
  return std::move(lister.sources);
}

std::vector<std::string> destinations_for(std::span<const Source> sources, const std::string& folder) {
  std::set<fs::path> originals;
  for (const Source& source : sources) originals.insert(resolved(source.location));
  std::vector<std::string> destinations;
  for (const Source& source : sources) {
    destinations.push_back(fs::path(folder) / (source.stem + saved_extension(source)));
    if (originals.contains(resolved(destinations.back())))
      fail("saving into {} would overwrite the source {}. Choose another folder", folder, destinations.back());
  }
  return destinations;
}

}  // namespace planish::stream
