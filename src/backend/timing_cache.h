// What tuning has learnt about each model of machine. docs/tuning.md describes the files.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backend/effort.h"

namespace planish {

struct Timing {
  Effort effort = Effort::kNormal;
  std::string value;  // A tactic's name, or a verdict.

  bool operator==(const Timing&) const = default;
};

class TimingCache {
 public:
  // For TargetTraits::model. Fails if one of `files` is something else, or the first cannot be written.
  TimingCache(const std::string& machine, std::vector<std::string> files);

  // The models of machine of one kind that the files hold timings for, the one with most first.
  std::vector<std::string> machines_of(std::string_view kind) const;
  // Makes find() turn to those where its own machine has no entry.
  void borrow_from(std::string_view kind);

  // Empty unless it was learnt with that much effort.
  std::string find(const std::string& key, Effort least = Effort::kQuick);
  void learn(const std::string& key, Timing timing);
  // Adds what was learnt to the cache folder; and to the first file that, what was found, and the other files.
  void save();

  // As in a file. Of two entries with one key the later is kept, unless it took less effort.
  std::string text() const { return text_of(named_); }
  void merge(std::string_view text) { parse(text, named_); }
  std::string take_learnt();  // In place of save().
  void learn_all(std::string_view text);

 private:
  using Entries = std::map<std::string, Timing>;  // By machine and key.

  static void parse(std::string_view text, Entries& entries);
  static std::string text_of(const Entries& entries);

  static size_t count_of(const Entries& entries, const std::string& machine);

  std::string model_;
  std::string machine_;  // Its digest.
  std::vector<std::string> lenders_;
  std::vector<std::string> files_;
  Entries named_;                  // All that belongs in the first file.
  Entries saved_;                  // All that is there.
  Entries learnt_;                 // Since save().
  std::optional<Entries> folder_;  // Read when first needed.
};

}  // namespace planish
