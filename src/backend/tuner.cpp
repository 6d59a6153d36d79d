#include "backend/tuner.h"

#include <algorithm>
#include <utility>

#include "backend/candidates.h"
#include "backend/chain_tuner.h"
#include "backend/reference_tactic.h"
#include "backend/step_tuner.h"
#include "base/log.h"

namespace planish {
namespace {

// Ends the key of a guess, or of a quick choice. An engine must ask for the kernels it holds, whatever the timing
// cache has learnt since; but a later build should still measure.
constexpr const char* kGuess = "?";

// A step's key is the digest of its signature. Equal steps may have different winners, as their neighbours differ, so
// the second and later ones of a schedule add "-1", "-2" and so on.
std::vector<std::string> step_keys(const Schedule& schedule, bool dynamic, std::optional<int64_t> workspace) {
  const std::string setting = (dynamic ? " dynamic" : "") + (workspace ? fmt::format(" within {}", *workspace) : "");
  std::vector<std::string> keys;
  std::map<Digest, int> seen;
  for (const Step& step : schedule.steps) {
    const Digest digest = Digest::of(signature(step) + setting);
    const int earlier = seen[digest]++;
    keys.push_back(earlier == 0 ? digest.hex() : fmt::format("{}-{}", digest.hex(), earlier));
  }
  return keys;
}

// The key of the first step with the same signature.
std::string first_key(const std::string& key) { return key.substr(0, key.find('-')); }

class Tuner {
 public:
  Tuner(TuningSession& session, WeightStore& weights, const Schedule& schedule, const TuningRequest& request)
      : session_(session), weights_(weights), schedule_(schedule), request_(request) {}

  Tuning run() {
    const int64_t timed_before = session_.timed;
    for (size_t i = 0; i < keys_.size(); ++i) look_up(i);
    if (must_be_measured() && !open_.empty()) refuse_to_guess();
    if (!request_.measure) {
      open_.clear();
    } else if (!open_.empty() && !session_.tries_here()) {
      for (const auto& [index, tactics] : std::exchange(open_, {})) look_up(index);
      open_.clear();
    }
    compile();
    for (size_t i = 0; i < keys_.size(); ++i)
      if (!open_.contains(i))
        tactics_[i] = session_.usable(schedule_.steps[i], tactics_[i], request_.dynamic, weights_);
    if (!open_.empty()) measure();
    session_.publish();

    Winners winners;
    for (size_t i = 0; i < keys_.size(); ++i)
      if (standing_[i] != Standing::kNoKernel)
        winners[keys_[i] + (standing_[i] == Standing::kGuessed ? kGuess : "")] = tactics_[i].name;
    return {std::move(tactics_), std::move(winners), session_.timed - timed_before};
  }

 private:
  // An engine keeps nothing for a step that has no kernel today: it may have one in a later release.
  enum class Standing : uint8_t { kSettled, kGuessed, kNoKernel };

  bool must_be_measured() const { return session_.require_tuned && !request_.follows_data; }

  [[noreturn]] void refuse_to_guess() const {
    const Step& step = schedule_.steps[open_.begin()->first];
    throw UntunedError(fmt::format(
        "--require-tuned: {} of {} layers have no measured tactic for {}, the first being node \"{}\" ({}). On such a "
        "machine, run `planish build` with the same model and flags but this one, at --tune normal or exhaustive; "
        "then use that engine, or carry its timings here with --timing-cache",
        open_.size(), keys_.size(), session_.target.traits().kind, step.origins.empty() ? "" : step.origins[0],
        step.op.name()));
  }

  // False if the step has no tactic of that name.
  bool take(size_t index, const std::string& name, Standing standing) {
    if (name.empty()) return false;
    // The reference wins only where every tactic was found wrong, and that must not be forgotten.
    std::vector<Tactic> tactics = {reference_tactic(schedule_.steps[index])};
    if (name != tactics[0].name) tactics = session_.tactics(schedule_.steps[index], {request_.dynamic, name});
    const Tactic* winner = find_tactic(tactics, name);
    if (!winner) winner = find_tactic(tactics, base_name(name));  // An older driver has no launch settings.
    if (winner) choose(index, *winner, standing);
    return winner != nullptr;
  }

  bool take_known(size_t index) {
    const std::string& key = keys_[index];
    const auto own = [&](const std::string& name) {
      return request_.known.contains(name) ? request_.known.at(name) : "";
    };
    const Effort least = request_.measure ? session_.effort : must_be_measured() ? Effort::kNormal : Effort::kQuick;
    if (least != Effort::kExhaustive && take(index, own(key), Standing::kSettled)) return true;
    const auto take_guess = [&] {
      return !request_.measure && !must_be_measured() && take(index, own(key + kGuess), Standing::kGuessed);
    };
    // Only a build has an absent target, and it compiles what it chooses: so there timings replace a guess.
    const bool absent = session_.target.traits().absent;
    if (!absent && take_guess()) return true;
    for (const std::string& alike : {key, first_key(key)}) {
      const bool quick = session_.cache.find(alike, Effort::kNormal).empty();
      if (take(index, session_.cache.find(alike, least), quick ? Standing::kGuessed : Standing::kSettled)) return true;
    }
    return absent && take_guess();
  }

  // An engine that is opened may lack the kernel of the best guess, but holds one that suits any extents.
  const Tactic& guess(const std::vector<Tactic>& tactics) const {
    const Target& target = session_.target;
    if (!request_.follows_data || request_.measure || request_.known.empty() || target.traits().absent)
      return tactics[0];
    const auto held = std::ranges::find_if(tactics, [&](const Tactic& one) { return target.is_compiled(one.source); });
    return held == tactics.end() ? tactics[0] : *held;
  }

  void look_up(size_t index) {
    if (take_known(index)) return;
    const Step& step = schedule_.steps[index];
    std::vector<Tactic> tactics = candidates(session_.target, step, {request_.dynamic});
    if (tactics.size() == 1)
      return choose(index, tactics[0], tactics[0].on_host ? Standing::kNoKernel : Standing::kSettled);
    if (!session_.struck.empty()) tactics = session_.tactics(step, {request_.dynamic});
    choose(index, guess(tactics), Standing::kGuessed);
    open_.emplace(index, std::move(tactics));
  }

  void choose(size_t index, const Tactic& tactic, Standing standing) {
    tactics_[index] = tactic;
    standing_[index] = standing;
  }

  void compile() {
    std::vector<Tactic> needed = tactics_;
    for (const auto& [index, tactics] : open_) {
      for (Tactic& tactic : first_round(tactics, session_.effort)) needed.push_back(std::move(tactic));
      needed.push_back(tactics.back());
    }
    session_.target.compile(sources_of(needed));
  }

  void measure() {
    const std::unique_ptr<Queue> queue = session_.target.make_queue();
    std::map<std::string, std::vector<std::string>> ranked;  // By signature.
    std::vector<std::vector<Tactic>> finalists(keys_.size());
    size_t done = 0;
    for (const auto& [index, tactics] : open_) {
      progress("timing tactics", done++, open_.size());
      const Step& step = schedule_.steps[index];
      const auto [entry, added] = ranked.try_emplace(first_key(keys_[index]));
      if (added) entry->second = rank_tactics(session_, *queue, weights_, step, tactics);
      for (const std::string& name : entry->second)
        for (const Tactic& tactic : tactics)
          if (base_name(tactic.name) == name) finalists[index].push_back(tactic);
      choose(index, entry->second.empty() ? reference_tactic(step) : *find_tactic(tactics, entry->second[0]),
             session_.effort == Effort::kQuick ? Standing::kGuessed : Standing::kSettled);
    }
    progress("timing tactics", done, open_.size());
    tune_in_chain(session_, *queue, weights_, schedule_, finalists, tactics_);
    for (const auto& [index, tactics] : open_)
      session_.cache.learn(keys_[index], {session_.effort, tactics_[index].name});
  }

  TuningSession& session_;
  WeightStore& weights_;
  const Schedule& schedule_;
  const TuningRequest& request_;
  const std::vector<std::string> keys_ = step_keys(schedule_, request_.dynamic, session_.workspace);
  std::vector<Tactic> tactics_ = std::vector<Tactic>(keys_.size());
  std::vector<Standing> standing_ = std::vector<Standing>(keys_.size());
  std::map<size_t, std::vector<Tactic>> open_;  // The steps to measure, with their tactics.
};

}  // namespace

int64_t count_guesses(const Winners& winners) {
  return std::ranges::count_if(winners, [](const auto& entry) { return entry.first.ends_with(kGuess); });
}

Tuning choose_tactics(TuningSession& session, WeightStore& weights, const Schedule& schedule,
                      const TuningRequest& request) {
  return Tuner(session, weights, schedule, request).run();
}

}  // namespace planish
