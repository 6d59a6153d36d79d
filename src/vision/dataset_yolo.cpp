// Data sets with a text file of labels for each picture, as Darknet, YOLOv5 and ultralytics keep them.
#include <algorithm>
#include <climits>
#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "base/text_file.h"
#include "vision/dataset.h"
#include "vision/dataset_yaml.h"
#include "vision/names.h"

namespace planish::vision {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

// Labels stray a little past the picture's edge. One that is this far out is in pixels.
constexpr double kLargestCoordinate = 2;

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

// Files are written on one machine and read on another, so a path in one is tried from each of several folders, and
// then again without more and more of its beginning.
fs::path locate(std::string written, const Paths& bases, size_t fewest_parts) {
  if (written.size() > PATH_MAX) return {};
  std::ranges::replace(written, '\\', '/');
  const fs::path whole = written;
  const Paths parts(whole.begin(), whole.end());
  for (size_t first = 0; first == 0 || first + fewest_parts <= parts.size(); ++first) {
    fs::path rest;
    for (size_t i = first; i < parts.size(); ++i) rest /= parts[i];
    for (const fs::path& base : bases)
      if (is_there(base / rest)) return (base / rest).lexically_normal();
  }
  return {};
}

// Pictures in formats that Planish lacks are listed too, to be reported: a score without them is another score.
bool is_named_as_picture(const fs::path& file) {
  constexpr std::string_view kOthers[] = {".bmp", ".webp", ".tif", ".tiff", ".heic", ".avif"};
  return format_by_extension(file) != ImageFormat::kOther ||
         std::ranges::count(kOthers, lower_case(file.extension().string())) > 0;
}

Paths pictures_under(const fs::path& folder) {
  Paths pictures;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
    if (entry->path().filename().string().starts_with('.'))
      entry.disable_recursion_pending();
    else if (is_named_as_picture(*entry) && !is_folder(*entry))
      pictures.push_back(*entry);
  }
  if (error) fail("cannot read the folder {}: {}", folder.string(), error.message());
  std::ranges::sort(pictures);
  return pictures;
}

Paths pictures_listed_in(const fs::path& list) {
  const std::string text = read_text_file(list);
  Paths pictures;
  for (const std::string_view line : lines_of(text)) {
    if (line.empty() || line.starts_with('#')) continue;
    pictures.push_back(locate(std::string(line), {list.parent_path(), "."}, 2));
    if (pictures.back().empty())
      fail(
          "cannot find \"{:.200}\", which {} lists. A data set is a folder, a .yaml, a COCO .json, or a list of "
          "pictures",
          line, list.string());
  }
  return pictures;
}

// In the "labels" folder that mirrors the last "images" on its path, else beside it. Empty if it has none.
fs::path labels_file_of(const fs::path& picture) {
  const fs::path beside = fs::absolute(picture).lexically_normal().replace_extension(".txt");
  for (fs::path folder = beside.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() != "images" && folder.filename() != "JPEGImages") continue;
    fs::path mirrored = folder.parent_path() / "labels" / beside.lexically_relative(folder);
    if (is_there(mirrored)) return mirrored;
    break;
  }
  return is_there(beside) ? beside : "";
}

Label parse_label(std::string_view line, size_t classes, bool has_key_points) {
  std::vector<double> numbers;
  for (const std::string_view word : split(line, " \t")) {
    numbers.push_back(parse_number(word).value_or(NAN));
    if (std::isnan(numbers.back()))
      fail("\"{:.80}\" is not a number. Write numbers with a decimal point, and blanks between them", word);
  }
  if (has_key_points && numbers.size() > 5) numbers.resize(5);
  if (numbers.size() < 5 || numbers.size() % 2 == 0)
    fail("it has {} numbers. A label is a class, then cx cy w h or the x y of each corner of an outline",
         numbers.size());
  if (numbers[0] < 0 || numbers[0] >= static_cast<double>(classes) || numbers[0] != std::floor(numbers[0]))
    fail("there is no class {}: the {} classes count from 0", numbers[0], classes);
  for (size_t i = 1; i < numbers.size(); ++i)
    if (std::abs(numbers[i]) > kLargestCoordinate)
      fail("{} is not between 0 and 1. Divide pixels by the picture's width and height", numbers[i]);
  const auto category = static_cast<int>(numbers[0]);
  if (numbers.size() == 5) {
    if (std::min(numbers[3], numbers[4]) < 0) fail("its width or height is negative");
    return {{numbers[1] - numbers[3] / 2, numbers[2] - numbers[4] / 2, numbers[3], numbers[4]}, category};
  }
  double least[] = {numbers[1], numbers[2]};
  double most[] = {numbers[1], numbers[2]};
  for (size_t i = 0; i + 1 < numbers.size(); ++i) {
    least[i % 2] = std::min(least[i % 2], numbers[i + 1]);
    most[i % 2] = std::max(most[i % 2], numbers[i + 1]);
  }
  return {{least[0], least[1], most[0] - least[0], most[1] - least[1]}, category};
}

std::vector<Label> read_labels(const fs::path& file, size_t classes, bool has_key_points) {
  const std::string text = file.empty() ? "" : read_text_file(file);
  std::vector<Label> labels;
  int number = 0;
  for (const std::string_view line : lines_of(text)) {
    ++number;
    try {
      if (!line.empty() && !line.starts_with('#')) labels.push_back(parse_label(line, classes, has_key_points));
    } catch (const Error& error) {
      fail("{}, line {}: {}", file.string(), number, error.what());
    }
  }
  return labels;
}

Paths places_in_yaml(const DatasetYaml& yaml, const fs::path& file, const std::string& split) {
  const auto entries = yaml.splits.find(split);
  if (entries == yaml.splits.end()) fail("{} has no `{}:`, to say where the pictures are", file.string(), split);
  const fs::path folder = file.has_parent_path() ? file.parent_path() : ".";
  Paths bases = {folder};
  if (const fs::path root = locate(yaml.root, {folder, folder / "..", ".", "datasets", "../datasets"}, 1);
      !root.empty())
    bases.insert(bases.begin(), root);
  bases.emplace_back(".");
  Paths places;
  for (const std::string& entry : entries->second) {
    places.push_back(locate(entry, bases, 2));
    if (places.back().empty())
      fail("{}: cannot find its {} pictures, \"{}\", in {}. Set `path:` to the data set's folder", file.string(), split,
           entry, bases.front().string());
  }
  return places;
}

// Of a folder that has been split, only the part that is asked for.
fs::path place_in_folder(const fs::path& folder, const std::string& split) {
  for (const fs::path& parent : {folder / "images", folder})
    for (const char* ending : {"", "id", "idation", "2017"})
      if (is_folder(parent / (split + ending))) return parent / (split + ending);
  if (split != DatasetOptions().split) fail("{} has no folder images/{} or {}", folder.string(), split, split);
  return is_folder(folder / "images") ? folder / "images" : folder;
}

// DETR and TensorFlow's detectors number COCO's classes by its ids, with gaps. YOLO labels never do.
Names numbering_for(const Names& classes) {
  constexpr size_t kCocoIds = 91;
  const Names coco = default_names(80);
  return classes.size() == kCocoIds && classes[1] == coco.front() && classes.back() == coco.back() ? coco : classes;
}

}  // namespace

Dataset load_yolo_dataset(const std::string& path, const DatasetOptions& options) {
  fs::path yaml_file = is_yaml_name(path) ? path : "";
  for (const char* name : {"dataset.yaml", "data.yaml"})
    if (is_there(fs::path(path) / name)) yaml_file = fs::path(path) / name;
  const DatasetYaml yaml = yaml_file.empty() ? DatasetYaml() : read_dataset_yaml(yaml_file);
  const Paths places = !yaml_file.empty()
                           ? places_in_yaml(yaml, yaml_file, options.split)
                           : Paths{is_folder(path) ? place_in_folder(path, options.split) : fs::path(path)};
  Dataset dataset{.relative = true};
  for (const std::string& name : yaml.names.empty() ? numbering_for(options.classes) : yaml.names)
    dataset.categories.push_back({std::ssize(dataset.categories), name});
  for (const fs::path& place : places) {
    dataset.source += (dataset.source.empty() ? "" : ", ") + place.string();
    for (const fs::path& picture : is_folder(place) ? pictures_under(place) : pictures_listed_in(place))
      dataset.samples.push_back(
          {.path = picture,
           .id = picture.stem(),
           .labels = read_labels(labels_file_of(picture), dataset.categories.size(), yaml.has_key_points)});
  }
  if (dataset.samples.empty()) fail("there are no pictures in {}", dataset.source);
  return dataset;
}

}  // namespace planish::vision
