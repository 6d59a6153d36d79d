// Data sets whose labels are one JSON file, in COCO's format.
#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text_file.h"
#include "vision/dataset.h"

namespace planish::vision {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

std::string_view reason_of(const Json::exception& error) {
  const std::string_view text = error.what();  // "[json.exception.type_error.302] type must be..."
  return text.substr(text.find(' ') + 1);
}

template <class Read>
void for_each_entry(const Json& root, const char* list, const Read& read) {
  if (!root.contains(list) || !root[list].is_array())
    fail("it has no list of \"{}\". COCO's labels are an object with images, annotations and categories", list);
  for (size_t i = 0; i < root[list].size(); ++i) {
    try {
      read(root[list][i]);
    } catch (const Json::exception& error) {
      fail("{}[{}]: {}", list, i, reason_of(error));
    } catch (const Error& error) {
      fail("{}[{}]: {}", list, i, error.what());
    }
  }
}

const Json& id_in(const Json& entry, const char* key) {
  if (!entry.at(key).is_number() && !entry[key].is_string()) fail("its {} is neither a number nor a string", key);
  return entry[key];
}

// Some tools write numbers as strings, or flags as true and false.
double number_in(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  const std::optional<double> written = value.is_string() ? parse_number(value.get<std::string>()) : std::nullopt;
  return written ? *written : value.get<double>();
}

int whole_number_in(const Json& entry, const char* key) {
  const double number = number_in(entry.at(key));
  if (std::abs(number) > INT32_MAX) fail("its {} of {} is too large", key, number);
  return static_cast<int>(number);
}

int optional_number_in(const Json& entry, const char* key) {
  return entry.contains(key) && !entry[key].is_null() ? whole_number_in(entry, key) : 0;
}

Label label_in(const Json& entry, const std::vector<Category>& categories) {
  const int id = whole_number_in(entry, "category_id");
  const auto category = std::ranges::lower_bound(categories, id, {}, &Category::id);
  if (category == categories.end() || category->id != id) fail("no category has the id {}", id);
  const Json& box = entry.at("bbox");
  if (!box.is_array() || box.size() != 4) fail("its bbox is not x, y, width and height");
  return {{number_in(box[0]), number_in(box[1]), number_in(box[2]), number_in(box[3])},
          static_cast<int>(category - categories.begin()),
          optional_number_in(entry, "iscrowd") != 0};
}

Dataset dataset_in(const Json& root) {
  Dataset dataset;
  std::map<int, std::string> names;
  for_each_entry(root, "categories", [&](const Json& entry) {
    if (!names.emplace(whole_number_in(entry, "id"), entry.at("name").get<std::string>()).second)
      fail("an earlier category has its id too");
  });
  for (const auto& [id, name] : names) dataset.categories.push_back({id, name});
  std::map<Json, Sample> samples;  // By id, which is how pycocotools orders boxes of equal score.
  for_each_entry(root, "images", [&](const Json& entry) {
    const Json& id = id_in(entry, "id");
    Sample sample{entry.at("file_name").get<std::string>(),
                  id.is_string() ? id.get<std::string>() : id.dump(),
                  {optional_number_in(entry, "width"), optional_number_in(entry, "height")}};
    sample.id_is_text = id.is_string();
    std::ranges::replace(sample.path, '\\', '/');
    if (!samples.emplace(id, std::move(sample)).second) fail("an earlier image has its id too");
  });
  for_each_entry(root, "annotations", [&](const Json& entry) {
    const auto sample = samples.find(id_in(entry, "image_id"));
    if (sample == samples.end()) fail("no image has the id {}", entry["image_id"].dump());
    sample->second.labels.push_back(label_in(entry, dataset.categories));
  });
  for (auto& [id, sample] : samples) dataset.samples.push_back(std::move(sample));
  if (dataset.samples.empty()) fail("it lists no images");
  return dataset;
}

// Where the usual tools put them: annotations/instances_val2017.json goes with val2017 or images/val2017.
fs::path pictures_folder(const fs::path& file, const std::vector<Sample>& samples, const std::string& given) {
  const fs::path here = file.has_parent_path() ? file.parent_path() : ".";
  const std::string stem = file.stem();
  const std::string split = stem.substr(stem.rfind('_') + 1);
  std::vector<fs::path> folders;
  for (const fs::path& base : {here, here / ".."})
    folders.insert(folders.end(), {base / split, base / "images" / split, base / "images", base / "data", base});
  if (!given.empty()) folders = {given};
  for (const fs::path& folder : folders)
    for (const Sample& sample : samples)
      if (std::error_code ignored; fs::exists(folder / sample.path, ignored)) return folder;
  fail("cannot find its pictures, such as \"{}\", {} {}. Name their folder with --images", samples.front().path,
       given.empty() ? "in or near" : "in", given.empty() ? here.string() : given);
}

}  // namespace

Dataset load_coco_dataset(const std::string& path, const DatasetOptions& options) {
  const std::string text = read_text_file(path);
  try {
    Dataset dataset = dataset_in(Json::parse(text));
    const fs::path folder = pictures_folder(path, dataset.samples, options.images);
    for (Sample& sample : dataset.samples) sample.path = folder / sample.path;
    dataset.source = path;
    return dataset;
  } catch (const Json::exception& error) {
    fail("{} is not JSON: {:.300}", path, reason_of(error));
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

}  // namespace planish::vision
