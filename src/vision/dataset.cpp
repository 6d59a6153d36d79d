#include "vision/dataset.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/text_file.h"

namespace planish::vision {
namespace {

using Strings = std::vector<std::string>;

std::string first_few(const Strings& names) {
  constexpr size_t kListed = 5;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kListed); ++i)
    text += fmt::format("{}\"{}\"", i == 0 ? "" : ", ", names[i]);
  return text + (names.size() > kListed ? ", ..." : "");
}

// "Traffic_Light" is "traffic light".
std::string spelling(const std::string& name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return letters;
}

// A model with no names has its numbers for names, and those are matched with the categories' ids.
std::vector<int> pair_by_name(const Strings& classes, const std::vector<Category>& categories) {
  bool numbered = true;
  for (size_t i = 0; i < classes.size(); ++i) numbered = numbered && classes[i] == std::to_string(i);
  std::map<std::string, int> by_name;  // The last of a name wins: Roboflow's first category only heads the others.
  for (int i = 0; i < std::ssize(categories); ++i)
    by_name[numbered ? std::to_string(categories[i].id) : spelling(categories[i].name)] = i;
  std::vector<int> pairs;
  for (const std::string& name : classes) {
    const auto found = by_name.find(spelling(name));
    pairs.push_back(found == by_name.end() ? -1 : found->second);
  }
  return pairs;
}

}  // namespace

Dataset load_dataset(const std::string& path, const DatasetOptions& options) {
  const bool is_coco = lower_case(path).ends_with(".json");
  if (!is_coco && !options.images.empty()) fail("--images goes with a COCO JSON file, and {} is not one", path);
  Dataset dataset = is_coco ? load_coco_dataset(path, options) : load_yolo_dataset(path, options);
  const auto has_object = [](const Sample& sample) {
    return std::ranges::count(sample.labels, false, &Label::crowd) > 0;
  };
  if (std::ranges::none_of(dataset.samples, has_object))
    fail("none of the {} pictures of {} has a labelled object.{}", dataset.samples.size(), dataset.source,
         is_coco ? "" : " The labels of images/NAME.jpg go in labels/NAME.txt, or in NAME.txt beside it");
  return dataset;
}

std::vector<int> pair_classes(const Strings& classes, const Dataset& dataset) {
  const std::vector<Category>& categories = dataset.categories;
  std::set<int> used;
  for (const Sample& sample : dataset.samples)
    for (const Label& label : sample.labels) used.insert(label.category);
  const auto skipped = static_cast<int>(std::ssize(categories) - std::ssize(classes));
  const bool as_many = skipped == 0 || (skipped == 1 && !used.contains(0));
  std::vector<int> in_order;
  bool same_names = as_many;
  for (int i = 0; as_many && i < std::ssize(classes); ++i) {
    in_order.push_back(i + skipped);
    same_names = same_names && classes[i] == categories[i + skipped].name;
  }
  if (same_names) return in_order;  // Some may be there twice.

  std::vector<int> by_name = pair_by_name(classes, categories);
  Strings unpaired;
  for (const int category : used)
    if (std::ranges::count(by_name, category) == 0) unpaired.push_back(categories[category].name);
  const bool numbered = classes.front() == "0" && classes.back() == std::to_string(classes.size() - 1);
  const auto agrees = [](int named, int ordered) { return named < 0 || named == ordered; };
  if (as_many && (numbered || std::ranges::equal(by_name, in_order, agrees))) {
    if (!numbered && !unpaired.empty())
      notice(
          fmt::format("the model has other names for {}, so classes are paired by their order", first_few(unpaired)));
    return in_order;
  }
  if (unpaired.size() == used.size() || (numbered && !unpaired.empty()))
    fail(
        "cannot pair the model's {} classes ({}) with the data set's {}, which include {}. Name the model's with "
        "--names",
        classes.size(), first_few(classes), categories.size(), first_few(unpaired));
  if (!unpaired.empty())
    notice(fmt::format("the model has no class named as {} of the data set's, which score 0: {}", unpaired.size(),
                       first_few(unpaired)));
  return by_name;
}

}  // namespace planish::vision
