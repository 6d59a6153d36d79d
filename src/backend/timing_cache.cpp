// A file is only ever appended to, a batch of lines in one write. So processes share it without locks and lose nothing.
#include "backend/timing_cache.h"

#include <algorithm>
#include <filesystem>
#include <sstream>
#include <utility>

#include "backend/cache_folder.h"
#include "base/error.h"
#include "base/hash.h"

namespace planish {
namespace {

constexpr std::string_view kHeader = "planish-timings 1";
constexpr const char* kModelKey = "/machine";  // After a machine's digest, the key of the text that was digested.

std::string digest_of(const std::string& model) { return Digest::of(model).hex().substr(0, 16); }

// A later release has more tactics to try, so what nobody asked to keep is measured again.
std::string log_of(const std::string& machine) { return fmt::format("timings/{}-{}", machine, PLANISH_VERSION); }

std::string checksum_of(std::string_view line) { return Digest::of(line).hex().substr(0, 8); }

// A byte-order mark and an empty line may come first. Or a full disk may have cut the first write short.
bool is_timing_cache(std::string_view text) {
  return text.substr(0, kHeader.size() + 5).find(kHeader) != std::string_view::npos ||
         fmt::format("\n{}", kHeader).starts_with(text.substr(0, text.find('\n', 1)));
}

void keep_better(std::map<std::string, Timing>& entries, const std::string& key, const Timing& timing) {
  Timing& kept = entries.try_emplace(key, timing).first->second;
  if (timing.effort >= kept.effort) kept = timing;
}

}  // namespace

TimingCache::TimingCache(const std::string& machine, std::vector<std::string> files)
    : model_(machine), machine_(digest_of(machine)), files_(std::move(files)) {
  for (size_t i = 0; i < files_.size(); ++i) {
    if (std::error_code ignored; i == 0 && !std::filesystem::exists(files_[0], ignored)) append_to_file(files_[0], "");
    const Bytes file = Bytes::map_file(files_[i]);
    if (!is_timing_cache(file.text()))
      fail("{} is not a timing cache of Planish's: give --timing-cache another file, or a new name", files_[i]);
    parse(file.text(), named_);
    if (i == 0) saved_ = named_;
  }
}

void TimingCache::parse(std::string_view text, Entries& entries) {
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    while (line.ends_with('\r')) line.pop_back();
    if (line.size() < 9 || line.substr(0, 8) != checksum_of(line.substr(9))) continue;
    std::istringstream fields(line.substr(9));
    std::string key;
    int effort = 0;
    std::string value;
    if (fields >> key >> effort >> std::ws && std::getline(fields, value) &&
        effort >= static_cast<int>(Effort::kQuick) && effort <= static_cast<int>(Effort::kExhaustive))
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

size_t TimingCache::count_of(const Entries& entries, const std::string& machine) {
  return std::ranges::count_if(entries, [&](const auto& entry) { return entry.first.starts_with(machine); });
}

std::vector<std::string> TimingCache::machines_of(std::string_view kind) const {
  std::vector<std::string> models;
  for (const auto& [key, timing] : named_)
    if (timing.value.starts_with(fmt::format("{} ", kind)) && key == digest_of(timing.value) + kModelKey)
      models.push_back(timing.value);
  std::ranges::stable_sort(models, std::greater(),
                           [&](const std::string& model) { return count_of(named_, digest_of(model)); });
  return models;
}

void TimingCache::borrow_from(std::string_view kind) {
  for (const std::string& model : machines_of(kind)) lenders_.push_back(digest_of(model));
}

std::string TimingCache::find(const std::string& key, Effort least) {
  const std::string name = machine_ + "/" + key;
  if (!folder_) parse(read_cache_log(log_of(machine_)).text(), folder_.emplace());
  auto found = named_.find(name);
  if (const auto local = folder_->find(name); local != folder_->end())
    if (found == named_.end() || local->second.effort > found->second.effort)
      found = named_.insert_or_assign(name, local->second).first;
  const auto suffices = [&] { return found != named_.end() && found->second.effort >= least; };
  for (const std::string& lender : lenders_)
    if (!suffices()) found = named_.find(fmt::format("{}/{}", lender, key));
  return suffices() ? found->second.value : "";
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
  if (!learnt_.empty()) append_to_cache_log(log_of(machine_), take_learnt());
  if (files_.empty()) return;
  if (count_of(named_, machine_) > 0) named_.try_emplace(machine_ + kModelKey, Timing{.value = model_});
  Entries news;
  for (const auto& [key, timing] : named_)
    if (Timing& saved = saved_[key]; saved != timing) news[key] = saved = timing;
  if (!news.empty()) append_to_file(files_[0], text_of(news));
}

}  // namespace planish
