#include "backend/tuner.h"

#include <algorithm>
#include <cmath>

#include "backend/candidates.h"
#include "backend/chain_tuner.h"
#include "backend/reference_tactic.h"
#include "backend/trial.h"
#include "base/log.h"

namespace planish {
namespace {

constexpr size_t kTried = 24;                // Tactics timed alone, from the front of a step's list.
constexpr size_t kFinalists = 6;             // Those timed again, alone and then in the chain.
constexpr double kFinalistMargin = 1.4;      // Slower than this times the best, a tactic will not catch up.
constexpr int64_t kReferenceWork = 2 << 20;  // FLOPs plus bytes: some milliseconds of the reference.
constexpr double kSampleSeconds = 100e-6;    // Long enough for a GPU's clock.
// Ends the key of a guess. An engine must ask for the kernels it holds, whatever the timing cache has learnt since;
// but a later build should still measure.
constexpr const char* kGuess = "?";

Trial make_trial(Target& target, Queue& queue, WeightStore& weights, const Step& step, const Tactic& plainest) {
  const bool small = flops(step) + bytes_moved(step) <= kReferenceWork;
  return {target, queue, step, PreparedStep(step, small ? reference_tactic(step) : plainest, weights)};
}

bool passes(Trial& trial, const PreparedStep& prepared) {
  const double error = trial.error(prepared);
  if (error <= trial.tolerance()) return true;
  const std::vector<std::string>& nodes = prepared.step().origins;
  notice(fmt::format("the tactic {} is not used for node \"{}\": its relative error is {:.2g}, and the limit {:.2g}",
                     prepared.tactic(), nodes.empty() ? "" : nodes[0], error, trial.tolerance()));
  return false;
}

// The front of the list, without variants of launch settings.
std::vector<Tactic> first_round(std::span<const Tactic> tactics) {
  std::vector<Tactic> round;
  for (const Tactic& tactic : tactics)
    if (round.size() < kTried && base_name(tactic.name) == tactic.name) round.push_back(tactic);
  return round;
}

// The names of the best few that are right, fastest first. None, if all are wrong.
std::vector<std::string> time_alone(Target& target, Queue& queue, WeightStore& weights, const Step& step,
                                    std::span<const Tactic> tactics) {
  struct Timed {
    PreparedStep prepared;
    int repeats;
    double seconds;
  };
  std::vector<Timed> timed;
  const auto keep_best = [&] {
    std::stable_sort(timed.begin(), timed.end(), [](const Timed& a, const Timed& b) { return a.seconds < b.seconds; });
    while (timed.size() > kFinalists || (!timed.empty() && timed.back().seconds > kFinalistMargin * timed[0].seconds))
      timed.pop_back();
  };
  Trial trial = make_trial(target, queue, weights, step, tactics.back());
  for (const Tactic& tactic : first_round(tactics)) {
    const PreparedStep prepared(step, tactic, weights);
    if (!passes(trial, prepared)) continue;
    const double once = trial.seconds(prepared, 1);
    const int repeats = static_cast<int>(std::clamp(std::ceil(kSampleSeconds / once), 1.0, 20.0));
    timed.push_back({prepared, repeats, std::min(once, trial.seconds(prepared, repeats))});
    keep_best();  // At once, as each holds a copy of the weights.
  }
  // In turns, so that a busy moment does not count against one of them.
  for (int round = 0; round < 3 && timed.size() > 1; ++round)
    for (Timed& one : timed) one.seconds = std::min(one.seconds, trial.seconds(one.prepared, one.repeats));
  keep_best();

  std::vector<std::string> names;
  names.reserve(timed.size());
  for (const Timed& one : timed) names.push_back(one.prepared.tactic());
  return names;
}

class Tuner {
 public:
  Tuner(Target& target, WeightStore& weights, const Schedule& schedule, const TuningRequest& request)
      : target_(target), weights_(weights), schedule_(schedule), request_(request) {}

  Tuning run() {
    for (size_t i = 0; i < schedule_.steps.size(); ++i) look_up(i);
    std::vector<Tactic> needed = result_.tactics;
    for (const auto& [index, tactics] : open_) {
      for (Tactic& tactic : first_round(tactics)) needed.push_back(std::move(tactic));
      needed.push_back(tactics.back());
    }
    target_.compile(sources_of(needed));
    if (!open_.empty()) measure();
    return std::move(result_);
  }

 private:
  std::string known_winner(const std::string& key, bool& guessed) {
    if (const auto found = request_.known.find(key); found != request_.known.end()) return found->second;
    if (const auto found = request_.known.find(key + kGuess); !request_.measure && found != request_.known.end()) {
      guessed = true;
      return found->second;
    }
    if (!cached_) cached_ = load_winners(target_.traits());
    for (const std::string& alike : {key, first_key(key)})
      if (const auto found = cached_->find(alike); found != cached_->end()) return found->second;
    return {};
  }

  void look_up(size_t index) {
    bool guessed = false;
    const std::string name = known_winner(keys_[index], guessed);
    std::vector<Tactic> tactics = candidates(target_, schedule_.steps[index], {request_.dynamic, name});
    // The reference wins only where every tactic was found wrong, and that must not be forgotten.
    if (Tactic reference = reference_tactic(schedule_.steps[index]); name == reference.name) tactics = {reference};
    const Tactic* winner = tactics.size() == 1 ? tactics.data() : find_tactic(tactics, name);
    result_.tactics.push_back(winner ? *winner : tactics[0]);
    if (winner) {
      // A step that has no kernel today may have one in a later release.
      if (!winner->on_host || name == winner->name)
        result_.winners[keys_[index] + (guessed ? kGuess : "")] = winner->name;
    } else if (request_.measure) {
      open_.emplace(index, std::move(tactics));
    } else {
      result_.winners[keys_[index] + kGuess] = tactics[0].name;
    }
  }

  void measure() {
    const std::unique_ptr<Queue> queue = target_.make_queue();
    std::map<std::string, std::vector<std::string>> ranked;  // By signature.
    std::vector<std::vector<Tactic>> finalists(schedule_.steps.size());
    size_t done = 0;
    for (const auto& [index, tactics] : open_) {
      progress("timing tactics", done++, open_.size());
      const Step& step = schedule_.steps[index];
      const auto [entry, added] = ranked.try_emplace(first_key(keys_[index]));
      if (added) {
        entry->second = time_alone(target_, *queue, weights_, step, tactics);
        result_.timed += static_cast<int64_t>(first_round(tactics).size());
      }
      for (const std::string& name : entry->second)
        for (const Tactic& tactic : tactics)
          if (base_name(tactic.name) == name) finalists[index].push_back(tactic);
      result_.tactics[index] =
          finalists[index].empty() ? reference_tactic(step) : *find_tactic(tactics, entry->second[0]);
    }
    progress("timing tactics", done, open_.size());
    tune_in_chain(target_, *queue, weights_, schedule_, finalists, result_.tactics);

    Winners found;
    for (const auto& [index, tactics] : open_) found[keys_[index]] = result_.tactics[index].name;
    store_winners(target_.traits(), found);
    result_.winners.merge(found);
  }

  Target& target_;
  WeightStore& weights_;
  const Schedule& schedule_;
  const TuningRequest& request_;
  const std::vector<std::string> keys_ = step_keys(schedule_, request_.dynamic);
  std::optional<Winners> cached_;
  std::map<size_t, std::vector<Tactic>> open_;  // The steps to measure, with their tactics.
  Tuning result_;
};

}  // namespace

Tuning choose_tactics(Target& target, WeightStore& weights, const Schedule& schedule, const TuningRequest& request) {
  return Tuner(target, weights, schedule, request).run();
}

bool check_tactic(Target& target, WeightStore& weights, const Step& step, const Tactic& tactic,
                  const Tactic& plainest) {
  const std::unique_ptr<Queue> queue = target.make_queue();
  Trial trial = make_trial(target, *queue, weights, step, plainest);
  return passes(trial, PreparedStep(step, tactic, weights));
}

}  // namespace planish
