#include "flags/grammar.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace planish::cli {

void refuse(std::string_view flag, std::string_view value, std::string_view wanted) {
  throw UsageError(fmt::format("{}: \"{}\" is not {}", flag, value, wanted));
}

Flag& Grammar::add(Flag::Kind kind, const std::string& flag, const std::string& value_name, const std::string& help,
                   Flag::Take take) {
  return flags_.emplace_back(Flag{kind, flag, value_name, help, std::move(take), false, ""});
}

Flag& Grammar::value(const std::string& flag, const std::string& value_name, const std::string& help, Flag::Take take) {
  return add(Flag::Kind::kValue, flag, value_name, help, std::move(take));
}

Flag& Grammar::repeated(const std::string& flag, const std::string& value_name, const std::string& help,
                        std::vector<std::string>& target) {
  return add(Flag::Kind::kRepeated, flag, value_name, help,
             [&target](const std::string& text) { target.push_back(text); });
}

Flag& Grammar::named(const std::string& flag, const std::string& example, const std::string& help,
                     const std::function<bool(const std::string& name, std::string_view value)>& take) {
  return add(Flag::Kind::kRepeated, flag, "NAME:" + example, help, [=](const std::string& text) {
    const size_t colon = text.rfind(':');
    const bool named = colon != std::string::npos;
    if (!take(named ? text.substr(0, colon) : "", text.substr(named ? colon + 1 : 0)))
      refuse(flag, text, fmt::format("an input's name and a value, such as images:{}", example));
  });
}

Flag& Grammar::path(const std::string& flag, const std::string& value_name, const std::string& help,
                    std::string& target) {
  return value(flag, value_name, help, [flag, &target](const std::string& text) {
    if (text.empty()) refuse(flag, text, "a path");
    target = text;
  });
}

Flag& Grammar::choice(const std::string& flag, const std::vector<std::string>& choices, const std::string& help,
                      std::string& target) {
  const std::string listed = fmt::format("{}", fmt::join(choices, "|"));
  return value(flag, listed, help, [=, &target](const std::string& text) {
    if (std::ranges::count(choices, text) == 0) refuse(flag, text, "one of " + listed);
    target = text;
  });
}

Flag& Grammar::toggle(const std::string& flag, const std::string& help, bool& target, bool when_given) {
  return add(Flag::Kind::kSwitch, flag, "", help, [&target, when_given](const std::string&) { target = when_given; });
}

}  // namespace planish::cli
