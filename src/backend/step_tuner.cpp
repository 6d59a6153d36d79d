#include "backend/step_tuner.h"

#include <algorithm>
#include <cmath>

#include "backend/candidates.h"
#include "backend/reference_tactic.h"
#include "backend/trial.h"

namespace planish {
namespace {

constexpr int64_t kReferenceWork = 2 << 20;  // FLOPs plus bytes: some milliseconds of the reference.
constexpr double kSampleSeconds = 100e-6;    // Long enough for a GPU's clock.

struct Search {
  size_t tried;      // From the front of a step's list.
  size_t finalists;  // Those timed again, alone and then in the chain.
  double margin;     // Slower than this times the best, a tactic will not catch up.
  int rounds;
};

Search search_for(Effort effort) {
  if (effort == Effort::kQuick) return {4, 2, 1.2, 1};
  return effort == Effort::kNormal ? Search{24, 6, 1.4, 3} : Search{SIZE_MAX, 12, 1.6, 8};
}

class StepTuner {
 public:
  // The others are checked against `plainest`, unless the step is small.
  StepTuner(TuningSession& session, Queue& queue, WeightStore& weights, const Step& step, const Tactic& plainest)
      : session_(session), weights_(weights), step_(step) {
    const bool small = flops(step) + bytes_moved(step) <= kReferenceWork;
    const bool can_run = !small && session.target.is_compiled(plainest.source);
    const PreparedStep baseline(step, can_run ? plainest : reference_tactic(step), weights);
    baseline_ = baseline.tactic();
    trial_.emplace(session.target, queue, step, baseline, [&session](const PreparedStep& tried, const auto& work) {
      tried.on_host() ? work() : session.guard(tried.step(), tried.tactic(), patience({&tried, 1}), work);
    });
  }

  // Nothing if it cannot be used.
  std::optional<PreparedStep> check(const Tactic& tactic) {
    std::optional<PreparedStep> prepared;
    session_.guard(step_, tactic.name, 0, [&] {
      try {
        prepared = session_.prepare(step_, tactic, weights_);
      } catch (const WorkspaceError& error) {
        obstacle_ = error.what();
      } catch (const Error& error) {
        complaints_.push_back(not_used(step_, tactic.name) + ": " + (obstacle_ = error.what()));
      }
    });
    if (!prepared) return std::nullopt;
    const double error = trial_->error(*prepared);
    if (error <= trial_->tolerance()) {
      confirmed_ = confirmed_ || tactic.name != baseline_;
      return prepared;
    }
    disputed_ = true;
    complaints_.push_back(fmt::format("{}: its relative error is {:.2g}, and the limit {:.2g}",
                                      not_used(step_, tactic.name), error, trial_->tolerance()));
    return std::nullopt;
  }

  std::vector<std::string> rank(std::span<const Tactic> tactics) {
    const std::vector<Tactic> round = first_round(tactics, session_.effort);
    for (const Tactic& tactic : round) time(tactic);
    if (timed_.empty() && !find_tactic(round, tactics.back().name)) time(tactics.back());
    // In turns, so that a busy moment does not count against one of them.
    for (int turn = 0; turn < search_.rounds && timed_.size() > 1; ++turn)
      for (Timed& one : timed_) one.seconds = std::min(one.seconds, trial_->seconds(one.prepared, one.repeats));
    keep_best();
    if (timed_.empty() && !disputed_) fail("{}", obstacle_);

    std::vector<std::string> names;
    names.reserve(timed_.size());
    for (const Timed& one : timed_) names.push_back(one.prepared.tactic());
    return names;
  }

  // If no other tactic agrees with the plainest, the fault may be its own.
  bool baseline_is_in_doubt() const { return disputed_ && !confirmed_ && baseline_ != reference_tactic(step_).name; }
  void report() const { std::for_each(complaints_.begin(), complaints_.end(), session_.report); }

 private:
  struct Timed {
    PreparedStep prepared;
    int repeats;
    double seconds;
  };

  void time(const Tactic& tactic) {
    ++session_.timed;
    const std::optional<PreparedStep> prepared = check(tactic);
    if (!prepared) return;
    const double once = trial_->seconds(*prepared, 1);
    const int repeats = static_cast<int>(std::clamp(std::ceil(kSampleSeconds / once), 1.0, 20.0));
    timed_.push_back({*prepared, repeats, std::min(once, trial_->seconds(*prepared, repeats))});
    keep_best();  // At once, as each holds a copy of the weights.
  }

  void keep_best() {
    std::stable_sort(timed_.begin(), timed_.end(),
                     [](const Timed& a, const Timed& b) { return a.seconds < b.seconds; });
    while (timed_.size() > search_.finalists ||
           (!timed_.empty() && timed_.back().seconds > search_.margin * timed_[0].seconds))
      timed_.pop_back();
  }

  TuningSession& session_;
  WeightStore& weights_;
  const Step& step_;
  const Search search_ = search_for(session_.effort);
  std::string baseline_;
  std::optional<Trial> trial_;
  std::vector<Timed> timed_;
  std::vector<std::string> complaints_;
  std::string obstacle_;    // Why the last tactic that could not be prepared could not.
  bool confirmed_ = false;  // Another tactic agrees with the baseline.
  bool disputed_ = false;   // One does not.
};

// The result of work(tuner), with the reference as the judge if the tactics disagree.
template <class Work>
auto judged(TuningSession& session, Queue& queue, WeightStore& weights, const Step& step, const Tactic& plainest,
            const Work& work) {
  std::optional<StepTuner> tuner(std::in_place, session, queue, weights, step, plainest);
  auto result = work(*tuner);
  if (tuner->baseline_is_in_doubt())
    result = work(tuner.emplace(session, queue, weights, step, reference_tactic(step)));
  tuner->report();
  return result;
}

}  // namespace

std::vector<Tactic> first_round(std::span<const Tactic> tactics, Effort effort) {
  std::vector<Tactic> round;
  for (const Tactic& tactic : tactics)
    if (round.size() < search_for(effort).tried && base_name(tactic.name) == tactic.name) round.push_back(tactic);
  return round;
}

std::vector<std::string> rank_tactics(TuningSession& session, Queue& queue, WeightStore& weights, const Step& step,
                                      std::span<const Tactic> tactics) {
  return judged(session, queue, weights, step, tactics.back(), [&](StepTuner& tuner) { return tuner.rank(tactics); });
}

bool check_tactic(TuningSession& session, WeightStore& weights, const Step& step, const Tactic& tactic,
                  const Tactic& plainest) {
  const std::string key =
      "checked-" +
      Digest::of(signature(step)).with(tactic.name).with(std::to_string(session.workspace.value_or(-1))).hex();
  if (session.cache.find(key).empty() && session.tries_here()) {
    const std::unique_ptr<Queue> queue = session.target.make_queue();
    const bool right = judged(session, *queue, weights, step, plainest,
                              [&](StepTuner& tuner) { return tuner.check(tactic).has_value(); });
    session.cache.learn(key, {session.effort, right ? "right" : "wrong"});
    session.publish();
  }
  return session.cache.find(key) != "wrong";
}

// One busy core does over ten times this much work in a second.
double patience(std::span<const PreparedStep> steps) {
  double seconds = 20;
  for (const PreparedStep& prepared : steps) seconds += (flops(prepared.step()) + bytes_moved(prepared.step())) / 2e8;
  return seconds;
}

}  // namespace planish
