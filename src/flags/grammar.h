// How flags are declared. The program hands them to CLI11, and the APIs take the same ones as options.
#pragma once

#include <charconv>
#include <deque>
#include <functional>
#include <optional>
#include <stdexcept>

#include "base/error.h"

namespace planish::cli {

// Ends the program with kBadUsage. A command may throw it too, for flags that do not go together.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void refuse(std::string_view flag, std::string_view value, std::string_view wanted);

// In decimal, with nothing after it. Written so that NaN is outside every range.
template <class T>
std::optional<T> number_within(std::string_view text, T low, T high) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool valid = error == std::errc() && end == text.data() + text.size() && value >= low && value <= high;
  return valid ? std::optional(value) : std::nullopt;
}

// Empty if any is not a number within the bounds.
template <class T>
std::vector<T> numbers_within(std::string_view text, char separator, T low, T high) {
  std::vector<T> numbers;
  for (size_t at = 0; at <= text.size();) {
    const size_t end = std::min(text.find(separator, at), text.size());
    const std::optional<T> number = number_within(text.substr(at, end - at), low, high);
    if (!number) return {};
    numbers.push_back(*number);
    at = end + 1;
  }
  return numbers;
}

struct Flag {
  enum class Kind { kSwitch, kValue, kRepeated };
  using Take = std::function<void(const std::string& value)>;

  Kind kind = Kind::kValue;
  std::string name;  // "-o,--output", or "SOURCE" for one that goes by position.
  std::string value_name;
  std::string help;
  Take take;  // Called for each value given.
  bool required = false;
  std::string excludes;  // The name of an earlier flag.
};

// Each target must outlive the parsing.
class Grammar {
 public:
  Flag& value(const std::string& flag, const std::string& value_name, const std::string& help, Flag::Take take);
  // May be given again and again. An option takes one value each time, so that it never swallows MODEL.
  Flag& repeated(const std::string& flag, const std::string& value_name, const std::string& help,
                 std::vector<std::string>& target);
  // NAME:VALUE, again and again. The name may itself hold colons, or be left out. `take` says if the value is good.
  Flag& named(const std::string& flag, const std::string& example, const std::string& help,
              const std::function<bool(const std::string& name, std::string_view value)>& take);
  Flag& path(const std::string& flag, const std::string& value_name, const std::string& help, std::string& target);
  Flag& choice(const std::string& flag, const std::vector<std::string>& choices, const std::string& help,
               std::string& target);
  // Takes no value, and sets `target` to `when_given`.
  Flag& toggle(const std::string& flag, const std::string& help, bool& target, bool when_given = true);

  // The help states the target's present value as the default, unless that is 0.
  template <class T>
  Flag& number(const std::string& flag, const std::string& help, T& target, T low, T high) {
    constexpr bool kWhole = std::is_integral_v<T>;
    const std::string with_default = target == 0 ? help : fmt::format("{} (default: {})", help, target);
    return value(flag, kWhole ? "N" : "X", with_default, [=, &target](const std::string& text) {
      const std::optional<T> number = number_within(text, low, high);
      if (!number) refuse(flag, text, fmt::format("a {}number from {} to {}", kWhole ? "whole " : "", low, high));
      target = *number;
    });
  }

  const std::deque<Flag>& flags() const { return flags_; }

 private:
  Flag& add(Flag::Kind kind, const std::string& flag, const std::string& value_name, const std::string& help,
            Flag::Take take);

  std::deque<Flag> flags_;
};

}  // namespace planish::cli
