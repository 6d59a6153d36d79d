#include "fuzz/mutations.h"

#include <fmt/core.h>

#include <cmath>
#include <cstdlib>

namespace planish::fuzz {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kWord = "abcdefghijklmnopqrstuvwxyz_0123456789.-";

// The first run of `letters` from a random place on. Empty if there is none.
std::string_view some_run(std::string_view text, std::string_view letters, Dice& dice) {
  const size_t inside = text.find_first_of(letters, dice.below(text.size() + 1));
  if (inside == std::string_view::npos) return text.substr(text.size());
  const size_t start = text.find_last_not_of(letters, inside) + 1;
  return text.substr(start, text.find_first_not_of(letters, inside) - start);
}

std::string_view some_line(std::string_view text, Dice& dice) {
  const size_t start = text.rfind('\n', dice.below(text.size() + 1)) + 1;
  const size_t end = text.find('\n', start);
  return text.substr(start, end == std::string_view::npos ? end : end + 1 - start);
}

std::string replaced(std::string_view text, std::string_view part, std::string_view by) {
  return std::string(text).replace(part.data() - text.data(), part.size(), by);
}

}  // namespace

int64_t Dice::integer(int64_t old) {
  constexpr int kEdges[] = {7, 8, 15, 16, 20, 24, 28, 31, 32, 39, 40, 62, 63};
  const uint64_t step = below(3) - 1;  // Unsigned, to wrap.
  switch (below(4)) {
    case 0: return static_cast<int64_t>(below(8)) - 2;
    case 1: return static_cast<int64_t>(below(3));
    case 2: return static_cast<int64_t>(static_cast<uint64_t>(old) * (1 + below(2)) + step);
    default:
      return static_cast<int64_t>((one_in(4) ? ~uint64_t{0} << pick(kEdges) : uint64_t{1} << pick(kEdges)) + step);
  }
}

double Dice::real(double old) {
  constexpr double kEdges[] = {0.5, 1e-9, 1e-40, 1e-320, 65504, 1e19, 3e38, 1e308, HUGE_VAL, NAN};
  if (one_in(3)) return static_cast<double>(integer(0));
  return (one_in(2) ? pick(kEdges) : old * 2) * (one_in(3) ? -1 : 1);
}

std::optional<std::string> mutate_text(std::string_view input, std::string_view other, Dice& dice) {
  // What follows a zero byte is binary. The header of a .npy file has one before its text.
  const auto text_of = [](std::string_view all) { return all.substr(0, all.find('\0', 12)); };
  const std::string_view text = text_of(input);
  if (text.empty()) return std::nullopt;
  if (other != input) {
    if (dice.one_in(2)) return replaced(input, some_run(text, kWord, dice), some_run(text_of(other), kWord, dice));
    return replaced(input, some_line(text, dice).substr(0, 0), some_line(text_of(other), dice));
  }
  if (dice.one_in(6)) return replaced(input, some_line(text, dice), "");
  const std::string_view number = some_run(text, kDigits, dice);
  const int64_t old = std::strtoll(std::string(number).c_str(), nullptr, 10);
  return replaced(
      input, number,
      dice.one_in(5) ? fmt::format("{}", dice.real(static_cast<double>(old))) : std::to_string(dice.integer(old)));
}

}  // namespace planish::fuzz
