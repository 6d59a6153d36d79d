// What the tuning of one engine shares between its schedules: the options, the cache, and where tactics are tried.
#pragma once

#include <set>

#include "backend/prepared_step.h"
#include "backend/target.h"
#include "backend/timing_cache.h"

namespace planish {

struct WorkspaceError : Error {
  using Error::Error;
};

struct TuningSession {
  explicit TuningSession(Target& target, std::vector<std::string> cache_files = {});

  Target& target;
  TimingCache cache;
  Effort effort = Effort::kNormal;
  bool require_tuned = false;        // A step with no measured winner is an error.
  std::optional<int64_t> workspace;  // The most bytes of scratch memory that a tactic may ask for.
  std::set<std::string> struck;      // By strike_key(): tactics that crashed or hung, on any step.
  int64_t timed = 0;                 // How many tactics were.

  // If set, this has a worker tune the whole engine and fill the cache. It returns false if none can.
  std::function<bool(TuningSession&)> delegate;
  // A worker replaces these. `guard` runs work that would be the tactic's fault if it crashed or took `seconds`.
  std::function<void(const Step&, const std::string& tactic, double seconds, const std::function<void()>& work)> guard;
  std::function<void(const std::string& text)> report;
  std::function<void()> publish;  // What the cache has learnt.

  // Call when something must be tried. If false, nothing may be, or a worker has by now tried all that it could.
  bool tries_here();
  // The candidates that are not struck off. Never empty.
  std::vector<Tactic> tactics(const Step& step, const TacticQuery& query) const;
  // Fails if the tactic did not compile, or needs more than the workspace.
  PreparedStep prepare(const Step& step, const Tactic& tactic, WeightStore& weights) const;
  // `wanted`, whose compilation has been tried, or else the first tactic that can be prepared.
  Tactic usable(const Step& step, const Tactic& wanted, bool dynamic, WeightStore& weights) const;

 private:
  bool delegated_ = false;
};

std::string strike_key(const Step& step, std::string_view tactic);
// The start of a notice: the tactic NAME is not used for node "NODE".
std::string not_used(const Step& step, std::string_view tactic);

}  // namespace planish
