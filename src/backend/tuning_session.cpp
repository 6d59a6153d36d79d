#include "backend/tuning_session.h"

#include <utility>

#include "backend/candidates.h"
#include "backend/reference_tactic.h"
#include "base/log.h"

namespace planish {
namespace {

std::string node_of(const Step& step) { return step.origins.empty() ? "" : step.origins[0]; }

}  // namespace

std::string strike_key(const Step& step, std::string_view tactic) {
  return fmt::format("{} {}", step.op.name(), tactic);
}

std::string not_used(const Step& step, std::string_view tactic) {
  return fmt::format("the tactic {} is not used for node \"{}\"", tactic, node_of(step));
}

TuningSession::TuningSession(Target& target, std::vector<std::string> cache_files)
    : target(target),
      cache(target.traits().model, std::move(cache_files)),
      guard([](const Step&, const std::string&, double, const std::function<void()>& work) { work(); }),
      report(notice),
      publish([this] { cache.save(); }) {
  if (target.traits().absent) cache.borrow_from(target.traits().kind);
}

bool TuningSession::tries_here() {
  if (require_tuned || target.traits().absent) return false;
  if (delegate) delegated_ = std::exchange(delegate, nullptr)(*this);
  return !delegated_;
}

std::vector<Tactic> TuningSession::tactics(const Step& step, const TacticQuery& query) const {
  std::vector<Tactic> found = candidates(target, step, query);
  if (struck.empty() || found.size() == 1) return found;
  std::erase_if(found, [&](const Tactic& tactic) {
    return struck.contains(strike_key(step, tactic.name)) || struck.contains(strike_key(step, base_name(tactic.name)));
  });
  if (found.empty()) found.push_back(reference_tactic(step));
  return found;
}

PreparedStep TuningSession::prepare(const Step& step, const Tactic& tactic, WeightStore& weights) const {
  PreparedStep prepared(step, tactic, weights);
  if (workspace && prepared.scratch_bytes() > *workspace)
    throw WorkspaceError(fmt::format("node \"{}\" needs {:.3g} MiB of scratch memory, and --workspace allows {:.3g}",
                                     node_of(step), prepared.scratch_bytes() / 1048576.0, *workspace / 1048576.0));
  return prepared;
}

Tactic TuningSession::usable(const Step& step, const Tactic& wanted, bool dynamic, WeightStore& weights) const {
  if (!workspace && target.is_compiled(wanted.source)) return wanted;
  std::string problem;
  const auto works = [&](const Tactic& tactic) {
    try {
      target.compile({&tactic.source, 1});
      prepare(step, tactic, weights);
      return true;
    } catch (const WorkspaceError& error) {
      problem = error.what();
    } catch (const Error& error) {
      if (target.is_compiled(tactic.source)) throw;
      report(not_used(step, tactic.name) + ": " + (problem = error.what()));
    }
    return false;
  };
  if (works(wanted)) return wanted;
  for (const Tactic& tactic : tactics(step, {dynamic}))
    if (tactic.name != wanted.name && base_name(tactic.name) == tactic.name && works(tactic)) return tactic;
  fail("{}", problem);
}

}  // namespace planish
