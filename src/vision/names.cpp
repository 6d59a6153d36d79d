#include "vision/names.h"

#include <algorithm>
#include <locale>

#include "base/error.h"
#include "base/file.h"
#include "base/python_literal.h"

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
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr std::string_view kBlanks = " \t\r\n";
  const Bytes file = Bytes::map_file(path);
  std::string_view rest = file.text();
  if (!is_utf8_text(rest))
    fail("cannot read {}: it is not UTF-8 text. Save it as UTF-8, with a class name a line", path);
  if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  Names names;
  while (rest.find_first_not_of(kBlanks) != std::string_view::npos) {
    rest.remove_prefix(rest.find_first_not_of(kBlanks));
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    names.emplace_back(line.substr(0, line.find_last_not_of(kBlanks) + 1));
    rest.remove_prefix(line.size());
  }
  if (names.empty()) fail("{} holds no class names; it should have one a line", path);
  return names;
}

Names default_names(int64_t classes) {
  if (classes == std::ssize(kCocoNames)) return {std::begin(kCocoNames), std::end(kCocoNames)};
  Names names;
  for (int64_t number = 0; number < classes; ++number) names.push_back(std::to_string(number));
  return names;
}

}  // namespace planish::vision
