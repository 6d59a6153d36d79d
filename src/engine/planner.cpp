#include "engine/planner.h"

#include <algorithm>
#include <set>

#include "backend/candidates.h"
#include "backend/chain.h"
#include "backend/columns.h"
#include "backend/row_conv.h"
#include "backend/runner.h"
#include "backend/step_tuner.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "engine/scheduler.h"
#include "ir/ops/conv.h"
#include "passes/optimize.h"

namespace planish {
namespace {

// Names each step by what it does for the user's model.
std::vector<std::string> roles_of(const Schedule& schedule) {
  std::vector<std::string> roles;
  std::map<std::string, int> seen;
  for (const Step& step : schedule.steps) {
    const std::string role = fmt::format("{} {}", step.op.name(), step.origins.empty() ? "" : step.origins[0]);
    roles.push_back(fmt::format("{} {}", seen[role]++, role));
  }
  return roles;
}

// Under this key an engine remembers what to use at other shapes, where the winner was found wrong.
std::string exception_key(const std::string& role) { return "elsewhere-" + Digest::of(role).hex(); }

// Packing weights is most of the time that opening an engine takes. Threads do the steps that are worth one and whose
// passing copies are small; what they leave in the store lasts as long as the result.
std::vector<std::optional<PreparedStep>> pack_ahead(const Schedule& schedule, std::span<const Tactic> tactics,
                                                    WeightStore& weights) {
  constexpr int64_t kLeastBytes = 64 << 10;
  constexpr int64_t kMostBytes = 16 << 20;
  constexpr int kMostThreads = 8;
  std::vector<size_t> chosen;
  for (size_t i = 0; i < tactics.size(); ++i) {
    int64_t bytes = 0;
    for (const Operand& input : schedule.steps[i].inputs) bytes += input.constant ? input.constant->type().bytes() : 0;
    if (bytes >= kLeastBytes && bytes <= kMostBytes && tactics[i].packed_inputs != 0 && !tactics[i].on_host)
      chosen.push_back(i);
  }
  std::vector<std::optional<PreparedStep>> prepared(chosen.size());
  if (chosen.size() < 2) return prepared;
  ThreadPool(std::min(available_cores(), kMostThreads)).for_each(std::ssize(chosen), [&](int64_t i, int) {
    prepared[i].emplace(schedule.steps[chosen[i]], tactics[chosen[i]], weights);
  });
  return prepared;
}

}  // namespace

LayerInfo describe(const PreparedStep& prepared) {
  const Step& step = prepared.step();
  return {.op = std::string(step.op.name()),
          .shape = to_string(TensorType{step.outputs[0].dtype, step.outputs[0].shape()}),
          .nodes = step.origins,
          .tactic = prepared.tactic(),
          .fallback = prepared.on_host(),
          .integers = step.op.as<Conv>() && is_byte(step.inputs[0].dtype),
          .flops = flops(step),
          .bytes = bytes_moved(step)};
}

Planner::Planner(Target& target, WeightStore& weights, Precisions precisions, bool dynamic,
                 std::shared_ptr<TuningSession> session)
    : target_(target),
      precisions_(std::move(precisions)),
      dynamic_(dynamic),
      weights_(weights),
      session_(session ? std::move(session) : std::make_shared<TuningSession>(target)) {}

Schedule Planner::schedule(Graph graph, bool as_compiled) const {
  const auto allowed = [&](const Step& step) {
    return !as_compiled ||
           target_.is_compiled(session_->tactics(step, {.dynamic = true, .only_plainest = true}).back().source);
  };
  optimize(graph, precisions_.quantization());
  return make_schedule(graph, precisions_, target_.traits().pixel_alignment, [&](Schedule& schedule) {
    // A chain keeps its tensors in scratch memory, which the user may have bounded.
    if (target_.traits().runs_chains && !session_->workspace) join_chains(schedule.steps, schedule.boundary_buffers());
    // A CPU's cache joins them by itself, and its interpreter would pay for every part.
    if (!target_.traits().host_memory) join_columns(schedule.steps);
    if (target_.traits().writes_rows) join_row_convs(schedule, allowed);
  });
}

void Planner::prepare(Plan& plan, std::span<const Tactic> tactics) {
  for (size_t i = 0; i < tactics.size(); ++i) plan.steps.emplace_back(plan.schedule.steps[i], tactics[i], weights_);
  plan.workspace_bytes = workspace_bytes(plan.schedule, plan.steps);
}

void Planner::compile_and_keep(std::span<const Tactic> tactics) {
  const std::vector<std::string> sources = sources_of(tactics);
  target_.compile(sources);
  std::set<std::string> all(sources_.begin(), sources_.end());
  all.insert(sources.begin(), sources.end());
  sources_.assign(all.begin(), all.end());
}

std::string_view Planner::preferred(const std::string& role) const {
  const auto found = preferred_.find(role);
  return found == preferred_.end() ? std::string_view() : found->second;
}

std::shared_ptr<const Plan> Planner::tune(Graph graph, bool measure, const Winners& known, bool follows_data) {
  auto plan = std::make_shared<Plan>(Plan{schedule(std::move(graph))});
  Tuning tuning = choose_tactics(*session_, weights_, plan->schedule, {dynamic_, measure, known, follows_data});
  winners_.merge(tuning.winners);
  tactics_timed_ += tuning.timed;
  compile_and_keep(tuning.tactics);
  // A CPU's engine keeps to its threads, and its peak memory matters more.
  const auto held =
      pack_ahead(plan->schedule, target_.traits().host_memory ? std::span<Tactic>() : tuning.tactics, weights_);
  prepare(*plan, tuning.tactics);
  const std::vector<std::string> roles = roles_of(plan->schedule);
  for (size_t i = 0; i < roles.size(); ++i) {
    const auto exception = known.find(exception_key(roles[i]));
    if (exception != known.end()) winners_.insert(*exception);
    preferred_[roles[i]] = exception == known.end() ? tuning.tactics[i].name : exception->second;
  }
  return plan;
}

void Planner::anticipate(const Schedule& steps, bool check) {
  // Beyond this, checking at a profile's largest shape would take longer than tuning did.
  constexpr int64_t kMostCheckedFlops = int64_t{1} << 36;
  const std::vector<std::string> roles = roles_of(steps);
  std::vector<Tactic> needed;  // Two a step: the one that would run, and the one that suits any extents.
  for (size_t i = 0; i < roles.size(); ++i) {
    const std::vector<Tactic> tactics = session_->tactics(steps.steps[i], {true, preferred(roles[i])});
    const Tactic* same = find_tactic(tactics, preferred(roles[i]));
    needed.insert(needed.end(), {same ? *same : tactics[0], tactics.back()});
  }
  for (const Step& spare : steps.spares) {
    const std::vector<Tactic> tactics = session_->tactics(spare, {true});
    needed.insert(needed.end(), {tactics[0], tactics.back()});
  }
  compile_and_keep(needed);
  if (!check) return;

  for (size_t i = 0; i < roles.size(); ++i) {
    const Step& step = steps.steps[i];
    const Tactic& tactic = needed[2 * i];
    const Tactic& plainest = needed[2 * i + 1];
    if (tactic.name == plainest.name || flops(step) > kMostCheckedFlops) continue;
    if (!check_tactic(*session_, weights_, step, tactic, plainest))
      winners_[exception_key(roles[i])] = preferred_[roles[i]] = plainest.name;
  }
  session_->publish();
}

std::shared_ptr<const Plan> Planner::plan(Graph graph) {
  auto plan = std::make_shared<Plan>(Plan{schedule(std::move(graph), true)});
  const std::vector<std::string> roles = roles_of(plan->schedule);
  const auto ready = [&](const Tactic& tactic) { return tactic.source.empty() || target_.is_compiled(tactic.source); };
  std::vector<Tactic> chosen;
  for (size_t i = 0; i < roles.size(); ++i) {
    const Step& step = plan->schedule.steps[i];
    std::vector<Tactic> tactics = session_->tactics(step, {true, preferred(roles[i]), true});
    if (const Tactic* same = find_tactic(tactics, preferred(roles[i])); same && ready(*same)) {
      chosen.push_back(*same);
      continue;
    }
    tactics = session_->tactics(step, {true, preferred(roles[i])});
    chosen.push_back(*std::find_if(tactics.begin(), tactics.end() - 1, ready));
  }
  if (const auto missing = chosen.size() - std::count_if(chosen.begin(), chosen.end(), ready); missing > 0) {
    if (!session_->require_tuned)
      notice(fmt::format("at these shapes {} layer(s) need kernels that the engine lacks; compiling them", missing));
    target_.compile(sources_of(chosen));
  }
  for (size_t i = 0; i < chosen.size(); ++i)
    chosen[i] = session_->usable(plan->schedule.steps[i], chosen[i], true, weights_);
  prepare(*plan, chosen);
  return plan;
}

}  // namespace planish
