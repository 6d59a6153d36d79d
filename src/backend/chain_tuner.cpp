#include "backend/chain_tuner.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "backend/candidates.h"
#include "backend/runner.h"
#include "backend/step_tuner.h"
#include "base/log.h"

namespace planish {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kNeighbours = 4;  // On each side of the step being tried.
constexpr double kSampleSeconds = 300e-6;
constexpr double kLeastGain = 30e-9;                     // Smaller differences are noise.
constexpr int kPasses = 3;                               // A step's best tactic changes with its neighbours'.
constexpr auto kPassDeadline = std::chrono::seconds(3);  // No further pass starts after this, unless it is exhaustive.

class ChainTuner {
 public:
  ChainTuner(TuningSession& session, Queue& queue, WeightStore& weights, const Schedule& schedule,
             std::span<Tactic> chosen)
      : session_(session), queue_(queue), weights_(weights), schedule_(schedule), chosen_(chosen) {
    for (size_t i = 0; i < chosen.size(); ++i) steps_.emplace_back(schedule.steps[i], chosen[i], weights);
    for (const std::vector<TensorType>* types : {&schedule.inputs, &schedule.outputs}) {
      for (const TensorType& type : *types) {
        boundary_.push_back(memory_.emplace_back(session.target.allocate(type.bytes())).get());
        queue.fill_random(boundary_.back(), type.dtype, type.count(), static_cast<uint32_t>(boundary_.size()));
      }
    }
  }

  // Whether any of them was faster.
  bool improve(size_t index, std::span<const Tactic> finalists) {
    size_t first = index;
    size_t end = index + 1;
    while (first > 0 && index - first < kNeighbours && steps_[first - 1].recordable()) --first;
    while (end < steps_.size() && end - index <= kNeighbours && steps_[end].recordable()) ++end;
    const auto window = std::span(steps_).subspan(first, end - first);

    const auto seconds = [&](int replays) {
      reserve_workspace(window);
      double time = 0;
      session_.guard(schedule_.steps[index], steps_[index].tactic(), patience(window),
                     [&] { time = seconds_of(window, replays); });
      return time;
    };

    const int replays = static_cast<int>(std::clamp(kSampleSeconds / seconds(1), 1.0, 16.0));
    double best = seconds(replays);
    bool improved = false;
    for (const Tactic& tactic : finalists) {
      if (tactic.name == chosen_[index].name) continue;
      PreparedStep other(schedule_.steps[index], tactic, weights_);
      std::swap(steps_[index], other);
      double time = seconds(replays);
      // A second timing keeps noise from winning.
      if (time + kLeastGain < best) time = std::max(time, seconds(replays));
      if (time + kLeastGain < best) {
        best = time;
        chosen_[index] = tactic;
        improved = true;
      } else {
        std::swap(steps_[index], other);
      }
    }
    return improved;
  }

 private:
  void reserve_workspace(std::span<const PreparedStep> window) {
    if (const int64_t bytes = workspace_bytes(schedule_, window); !workspace_ || bytes > workspace_bytes_) {
      workspace_.reset();
      workspace_ = session_.target.allocate(workspace_bytes_ = bytes);
      queue_.fill_random(workspace_.get(), DType::kFloat16, bytes / 2, 0);  // Finite, as any float type.
    }
  }

  double seconds_of(std::span<const PreparedStep> window, int replays) {
    Runner runner(schedule_, window, queue_);
    runner.bind(boundary_, workspace_.get());
    runner.enqueue();
    double best = INFINITY;
    for (int sample = 0; sample < 3; ++sample) {
      runner.enqueue();  // Hides the cost of launching from the timed replays.
      best = std::min(best, queue_.seconds([&] {
        for (int i = 0; i < replays; ++i) runner.enqueue();
      }));
    }
    return best / replays;
  }

  TuningSession& session_;
  Queue& queue_;
  WeightStore& weights_;
  const Schedule& schedule_;
  std::span<Tactic> chosen_;
  std::vector<PreparedStep> steps_;
  std::vector<Memory> memory_;
  std::vector<std::byte*> boundary_;
  Memory workspace_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace

void tune_in_chain(TuningSession& session, Queue& queue, WeightStore& weights, const Schedule& schedule,
                   std::span<const std::vector<Tactic>> finalists, std::span<Tactic> chosen) {
  if (session.target.traits().host_memory || session.effort == Effort::kQuick || chosen.size() < 2) return;
  for (const std::vector<Tactic>& tactics : finalists) session.target.compile(sources_of(tactics));
  const Clock::time_point deadline =
      session.effort == Effort::kExhaustive ? Clock::time_point::max() : Clock::now() + kPassDeadline;
  ChainTuner tuner(session, queue, weights, schedule, chosen);
  bool improved = true;
  for (int pass = 0; pass < kPasses && improved && (pass == 0 || Clock::now() < deadline); ++pass) {
    improved = false;
    for (size_t i = 0; i < chosen.size(); ++i) {
      progress("timing the chain", pass * chosen.size() + i, kPasses * chosen.size());
      if (finalists[i].size() > 1) improved = tuner.improve(i, finalists[i]) || improved;
    }
  }
  progress("timing the chain", kPasses * chosen.size(), kPasses * chosen.size());
}

}  // namespace planish
