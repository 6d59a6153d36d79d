#include "backend/timing_cache.h"

#include <sstream>

#include "backend/cache_folder.h"

namespace planish {
namespace {

// Another release has other kernels, even under the same names.
std::string entry_name(const TargetTraits& target) {
  return "timings/" + Digest::of(target.model).with(PLANISH_VERSION).hex();
}

}  // namespace

std::vector<std::string> step_keys(const Schedule& schedule, bool dynamic) {
  std::vector<std::string> keys;
  std::map<Digest, int> seen;
  for (const Step& step : schedule.steps) {
    const Digest digest = Digest::of(signature(step) + (dynamic ? " dynamic" : ""));
    const int earlier = seen[digest]++;
    keys.push_back(earlier == 0 ? digest.hex() : fmt::format("{}-{}", digest.hex(), earlier));
  }
  return keys;
}

std::string first_key(const std::string& key) { return key.substr(0, key.find('-')); }

// A line an entry: the key, a space, the name.
Winners load_winners(const TargetTraits& target) {
  Winners winners;
  std::istringstream lines(std::string(read_cache_entry(entry_name(target)).value_or(Bytes()).text()));
  for (std::string key; std::getline(lines, key, ' ');) std::getline(lines, winners[key]);
  return winners;
}

void store_winners(const TargetTraits& target, const Winners& winners) {
  Winners all = winners;
  all.merge(load_winners(target));
  std::string text;
  for (const auto& [key, name] : all) text += fmt::format("{} {}\n", key, name);
  write_cache_entry(entry_name(target), text);
}

}  // namespace planish
