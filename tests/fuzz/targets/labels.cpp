// One file of a data set that has one picture. The first byte says which: see docs/fuzzing.md.
#include <algorithm>
#include <filesystem>
#include <mutex>

#include "base/text_file.h"
#include "fuzz/target.h"
#include "vision/dataset.h"
#include "vision/dataset_yaml.h"
#include "vision/names.h"

namespace planish::fuzz {
namespace {

// A data set may name any folder of the machine, and the fuzzer is to read only its own.
void require_inside(std::string_view path) {
  if (path.starts_with('/') || path.starts_with('\\') || path.find("..") != std::string_view::npos)
    fail("\"{}\" may lie outside the fuzzer's folder", path);
}

void load(const std::string& path) {
  const vision::Names classes = {"cat", "dog"};
  const vision::Dataset dataset = vision::load_dataset(path, {.classes = classes});
  for (const vision::Sample& sample : dataset.samples)
    for (const vision::Label& label : sample.labels)
      PLANISH_ASSERT(label.category >= 0 && label.category < dataset.categories.size());
  for (const int category : vision::pair_classes(classes, dataset))
    PLANISH_ASSERT(category >= -1 && category < std::ssize(dataset.categories));
}

void load_yaml(const std::string& path) {
  const vision::DatasetYaml yaml = vision::read_dataset_yaml(path);
  require_inside(yaml.root);
  for (const auto& [split, places] : yaml.splits) std::ranges::for_each(places, require_inside);
  load(path);
}

}  // namespace

void read_labels(std::string_view input) {
  static std::once_flag once;
  std::call_once(once, [] {
    scratch_file("set/images/val/a.jpg", "");
    scratch_file("set/labels/val/a.txt", "1 0.5 0.5 0.25 0.25\n");
    scratch_file("loose/a.jpg", "");
  });
  if (input.empty()) fail("it is empty");
  const std::string_view text = input.substr(1);
  switch (input[0]) {
    case 'T': return load(std::filesystem::path(scratch_file("loose/a.txt", text)).parent_path());
    case 'Y': return load_yaml(scratch_file("set/input.yaml", text));
    case 'J': return load(scratch_file("set/instances_val.json", text));
    case 'L': {
      const std::string lines = decode_text(text).value_or("");
      std::ranges::for_each(lines_of(lines), require_inside);
      return load(scratch_file("set/input.txt", text));
    }
    case 'N': PLANISH_ASSERT(!vision::load_names(scratch_file("input.names", text)).empty()); break;
    default:
      if (vision::parse_names_literal(text).empty()) fail("it is not a literal of names");
  }
}

}  // namespace planish::fuzz
