// Changes to an input that know its format, and so get deeper than changes to its bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>

namespace planish::fuzz {

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }
  template <class Range>
  auto& pick(Range& range) {
    return *std::next(std::begin(range), below(std::size(range)));
  }
  // Small, near `old`, or at the edge of a type or a limit.
  int64_t integer(int64_t old);
  double real(double old);

 private:
  std::mt19937 random_;
};

// A changed `input`, perhaps with parts of `other`; or nothing, where it finds nothing to change.
using Mutation = std::optional<std::string> (*)(std::string_view input, std::string_view other, Dice& dice);

// Changes a number, or brings in a word or a line.
std::optional<std::string> mutate_text(std::string_view input, std::string_view other, Dice& dice);
// Changes the ops, attributes, wiring, types or constants of an ONNX model.
std::optional<std::string> mutate_model(std::string_view input, std::string_view other, Dice& dice);

}  // namespace planish::fuzz
