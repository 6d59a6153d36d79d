// Makes plans: one that is tuned, and for other shapes ones that reuse its tactics.
#pragma once

#include "backend/tuner.h"
#include "engine/plan.h"
#include "engine/precisions.h"

namespace planish {

class Planner {
 public:
  // `precisions` are for this target. Without a session, tactics are tried in this process.
  Planner(Target& target, WeightStore& weights, Precisions precisions, bool dynamic,
          std::shared_ptr<TuningSession> session = nullptr);

  // With `as_compiled`, a join that would need a new kernel is left out.
  Schedule schedule(Graph graph, bool as_compiled = false) const;
  // Chooses the tactics that later plans prefer for the same nodes. See TuningRequest.
  std::shared_ptr<const Plan> tune(Graph graph, bool measure, const Winners& known, bool follows_data = false);
  // Compiles whatever plan() might need for this schedule, and for others that differ from it in extents alone.
  // With `check`, a tactic that is wrong for this schedule is not reused for any.
  void anticipate(const Schedule& steps, bool check);
  std::shared_ptr<const Plan> plan(Graph graph);

  const Winners& winners() const { return winners_; }
  int64_t tactics_timed() const { return tactics_timed_; }
  const std::vector<std::string>& sources() const { return sources_; }  // Of tune() and anticipate().

 private:
  void prepare(Plan& plan, std::span<const Tactic> tactics);
  void compile_and_keep(std::span<const Tactic> tactics);
  std::string_view preferred(const std::string& role) const;

  Target& target_;
  const Precisions precisions_;
  const bool dynamic_;
  WeightStore& weights_;
  const std::shared_ptr<TuningSession> session_;
  Winners winners_;
  std::map<std::string, std::string> preferred_;  // Tactic names by role, which does not depend on extents.
  std::vector<std::string> sources_;
  int64_t tactics_timed_ = 0;
};

}  // namespace planish
