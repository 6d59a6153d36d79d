#include "vision/names.h"

#include <algorithm>
#include <locale>

#include "base/error.h"
#include "base/file.h"
#include "base/python_literal.h"
#include "base/text_file.h"
#include "vision/dataset_yaml.h"

namespace planish::vision {
namespace {

constexpr const char* kCocoNames[] = {
    "person",         "bicycle",    "car",           "motorcycle",    "airplane",     "bus",           "train",
    "truck",          "boat",       "traffic light", "fire hydrant",  "stop sign",    "parking meter", "bench",
    "bird",           "cat",        "dog",           "horse",         "sheep",        "cow",           "elephant",
    "bear",           "zebra",      "giraffe",       "backpack",      "umbrella",     "handbag",       "tie",
    "suitcase",       "frisbee",    "skis",          "snowboard",     "sports ball",  "kite",          "baseball bat",
    "baseball glove", "skateboard", "surfboard",     "tennis racket", "bottle",       "wine glass",    "cup",
    "fork",           "knife",      "spoon",         "bowl",          "banana",       "apple",         "sandwich",
    "orange",         "broccoli",   "carrot",        "hot dog",       "pizza",        "donut",         "cake",
    "chair",          "couch",      "potted plant",  "bed",           "dining table", "toilet",        "tv",
    "laptop",         "mouse",      "remote",        "keyboard",      "cell phone",   "microwave",     "oven",
    "toaster",        "sink",       "refrigerator",  "book",          "clock",        "vase",          "scissors",
    "teddy bear",     "hair drier", "toothbrush"};

bool is_utf8_text(std::string_view text) {
  const auto& decoder = std::use_facet<std::codecvt<char32_t, char, std::mbstate_t>>(std::locale::classic());
  std::mbstate_t state = {};
  return text.find('\0') == std::string_view::npos &&
         decoder.length(state, text.data(), text.data() + text.size(), text.size()) == text.size();
}

}  // namespace

Names parse_names_literal(std::string_view text) {
  const PythonLiteral literal = parse_python_literal(text).value_or(PythonLiteral());
  Names names(literal.items.size());
  std::vector<bool> named(names.size());
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    const int64_t number = literal.keys.empty() ? i : literal.keys[i].integer().value_or(-1);
    if (number < 0 || number >= std::ssize(names) || named[number]) return {};
    names[number] = literal.items[i].text;
    named[number] = true;
  }
  return names;
}

Names load_names(const std::string& path) {
  const std::string lower = lower_case(path);
  if (lower.ends_with(".yaml") || lower.ends_with(".yml")) {
    Names names = read_dataset_yaml(path).names;
    if (names.empty()) fail("{} holds no class names; it should list them under `names`", path);
    return names;
  }
  const std::optional<std::string> text = decode_text(Bytes::map_file(path).text());
  if (!text || !is_utf8_text(*text))
    fail("cannot read {}: it is not UTF-8 text. Save it as UTF-8, with a class name a line", path);
  const std::vector<std::string_view> lines = split(*text, "\n");
  if (lines.empty()) fail("{} holds no class names; it should have one a line", path);
  return {lines.begin(), lines.end()};
}

Names default_names(int64_t classes) {
  constexpr int kUnusedIds[] = {0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
  const bool sparse = classes == std::ssize(kCocoNames) + std::ssize(kUnusedIds);
  const char* const* coco = std::begin(kCocoNames);
  Names names;
  for (int64_t number = 0; number < classes; ++number) {
    const bool named = classes == std::ssize(kCocoNames) || (sparse && std::ranges::count(kUnusedIds, number) == 0);
    names.push_back(named ? *coco++ : std::to_string(number));
  }
  return names;
}

}  // namespace planish::vision
