// A file is only ever appended to, a batch of lines in one write. So processes share it without locks and lose nothing.
#include "backend/timing_cache.h"

#include <filesystem>
#include <sstream>
#include <utility>

#include "backend/cache_folder.h"
#include "base/error.h"
#include "base/hash.h"

namespace planish {
namespace {

constexpr std::string_view kHeader = "planish-timings 1";

std::string checksum_of(std::string_view line) { return Digest::of(line).hex().substr(0, 8); }

void keep_better(std::map<std::string, Timing>& entries, const std::string& key, const Timing& timing) {
  Timing& kept = entries.try_emplace(key, timing).first->second;
  if (timing.effort >= kept.effort) kept = timing;
}

}  // namespace

// Another release has other kernels, even under the same names.
TimingCache::TimingCache(const std::string& machine, std::vector<std::string> files)
    : machine_(Digest::of(machine).with(PLANISH_VERSION).hex().substr(0, 16)), files_(std::move(files)) {
  for (size_t i = 0; i < files_.size(); ++i) {
    if (std::error_code ignored; i == 0 && !std::filesystem::exists(files_[0], ignored)) append_to_file(files_[0], "");
    const Bytes file = Bytes::map_file(files_[i]);
    // A byte-order mark and an empty line may come first.
    if (file.size() > 0 && file.text().substr(0, kHeader.size() + 5).find(kHeader) == std::string_view::npos)
      fail("{} is not a timing cache of Planish's: give --timing-cache another file, or a new name", files_[i]);
    parse(file.text(), named_);
    if (i == 0) saved_ = named_;
  }
}

void TimingCache::parse(std::string_view text, Entries& entries) {
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (line.size() < 9 || line.substr(0, 8) != checksum_of(line.substr(9))) continue;
    std::istringstream fields(line.substr(9));
    std::string key;
    int effort = 0;
    std::string value;
    if (fields >> key >> effort >> std::ws && std::getline(fields, value))
      keep_better(entries, key, {static_cast<Effort>(effort), value});
  }
}

// It starts with a line break, in case the last write was cut short.
std::string TimingCache::text_of(const Entries& entries) {
  std::string text = fmt::format("\n{}\n", kHeader);
  for (const auto& [key, timing] : entries) {
    const std::string line = fmt::format("{} {} {}", key, static_cast<int>(timing.effort), timing.value);
    text += fmt::format("{} {}\n", checksum_of(line), line);
  }
  return text;
}

std::string TimingCache::find(const std::string& key, Effort least) {
  const std::string name = machine_ + "/" + key;
  if (!folder_) parse(read_cache_log("timings/" + machine_).text(), folder_.emplace());
  auto found = named_.find(name);
  if (const auto local = folder_->find(name); local != folder_->end())
    if (found == named_.end() || local->second.effort > found->second.effort)
      found = named_.insert_or_assign(name, local->second).first;
  return found != named_.end() && found->second.effort >= least ? found->second.value : "";
}

// It replaces a winner that is no longer offered, so it must not rank below that.
void TimingCache::learn(const std::string& key, Timing timing) {
  Timing& entry = named_.try_emplace(machine_ + "/" + key, timing).first->second;
  timing.effort = std::max(timing.effort, entry.effort);
  learnt_[machine_ + "/" + key] = entry = timing;
}

std::string TimingCache::take_learnt() { return text_of(std::exchange(learnt_, {})); }

void TimingCache::learn_all(std::string_view text) {
  parse(text, named_);
  parse(text, learnt_);
  folder_.reset();  // Whoever learnt it may have relied on newer entries there.
}

void TimingCache::save() {
  if (!learnt_.empty()) append_to_cache_log("timings/" + machine_, take_learnt());
  if (files_.empty()) return;
  Entries news;
  for (const auto& [key, timing] : named_)
    if (Timing& saved = saved_[key]; saved != timing) news[key] = saved = timing;
  if (!news.empty()) append_to_file(files_[0], text_of(news));
}

}  // namespace planish
