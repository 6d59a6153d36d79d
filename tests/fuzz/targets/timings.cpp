// A timing cache. A line that starts with "======== " gets its checksum in place of that.
#include "backend/timing_cache.h"
#include "fuzz/target.h"

namespace planish::fuzz {
namespace {

std::string with_checksums(std::string_view input) {
  constexpr std::string_view kMark = "\n======== ";
  constexpr size_t kDigits = 8;
  std::string text(input);
  for (size_t at = text.find(kMark); at != std::string::npos; at = text.find(kMark, at + 1)) {
    const size_t start = at + kMark.size();
    std::string line = text.substr(start, text.find('\n', start) - start);
    while (line.ends_with('\r')) line.pop_back();
    text.replace(at + 1, kDigits, Digest::of(line).hex(), 0, kDigits);
  }
  return text;
}

// As it stands before the slash of a key.
std::string digest_of(const std::string& machine) {
  TimingCache cache(machine, {});
  cache.learn("step", {.value = "tactic"});
  const std::string text = cache.text();
  const std::string front = text.substr(0, text.rfind('/'));
  return front.substr(front.rfind(' ') + 1);
}

// "@" stands for the digest of the machine that lends its timings.
std::string for_lender(std::string_view input) {
  static const std::string digest = digest_of("cuda lender");
  std::string text;
  for (const char c : input) text += c == '@' ? digest : std::string(1, c);
  return text;
}

}  // namespace

void read_timings(std::string_view input) {
  const std::string text = with_checksums(for_lender(input));
  TimingCache cache("cuda borrower", {scratch_file("input.timings", text)});
  cache.borrow_from("cuda");
  const std::string winner = cache.find("step");

  TimingCache copy("cuda borrower", {});
  copy.learn_all(cache.text());
  PLANISH_ASSERT(copy.take_learnt() == cache.text());
  if (winner.empty()) fail("it has no winner for \"step\"");
}

}  // namespace planish::fuzz
