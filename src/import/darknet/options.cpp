#include "import/darknet/options.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text_file.h"

namespace planish::darknet {

std::string Options::text(std::string_view key, std::string_view fallback) const {
  const auto option = std::ranges::find(section_->options, key, &IniOption::key);
  if (option == section_->options.end()) return std::string(fallback);
  std::string value = option->value.substr(0, option->value.find_first_of("#;"));
  std::erase_if(value, [](char c) { return c == ' ' || c == '\t'; });
  return value.empty() ? std::string(fallback) : value;
}

std::vector<double> Options::reals(std::string_view key) const {
  const std::string value = text(key);
  std::vector<double> numbers;
  for (const std::string_view item : split(value, ",")) {
    double& number = numbers.emplace_back(NAN);
    std::from_chars(item.data() + item.starts_with('+'), item.data() + item.size(), number);
  }
  if (numbers.empty() != value.empty() || !std::ranges::all_of(numbers, [](double x) { return std::isfinite(x); }))
    fail("{}={:.80} is not a number, nor a list of numbers", key, value);
  return numbers;
}

std::vector<int64_t> Options::integers(std::string_view key, int64_t least) const {
  std::vector<int64_t> numbers;
  for (const double number : reals(key)) {
    if (number < static_cast<double>(least) || number > static_cast<double>(kMaxExtent))
      fail("{}={:.80} is out of range: it must be from {} to {}", key, text(key), least, kMaxExtent);
    numbers.push_back(static_cast<int64_t>(number));
  }
  return numbers;
}

}  // namespace planish::darknet
