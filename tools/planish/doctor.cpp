// planish doctor: what this machine has, whether its kernels are right, and how to mend the rest.
#include <algorithm>
#include <array>

#include "planish/checkup.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/json.h"
#include "planish/text.h"

namespace planish::cli {
namespace {

std::string status_text(const Finding& finding) {
  return std::array{"ok", "absent", "wrong"}[static_cast<size_t>(finding.status)];
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json finding_json(const Finding& finding) {
  Json json = {{"subject", finding.subject},
               {"status", status_text(finding)},
               {"detail", finding.detail},
               {"remedy", text_or_null(finding.remedy)}};
  if (finding.kind.empty()) return json;
  json["kind"] = finding.kind;
  Json& kernels = json["kernels"] = Json::array();
  for (const accuracy::KernelCheck& check : finding.kernels)
    kernels.push_back(
        {{"op", check.op}, {"tactic", check.tactic}, {"error", check.error}, {"problem", text_or_null(check.problem)}});
  return json;
}

std::string findings_text(std::span<const Finding> findings) {
  std::vector<std::vector<std::string>> rows;
  for (const Finding& finding : findings) {
    rows.push_back({finding.subject, status_text(finding), finding.detail});
    for (const accuracy::KernelCheck& check : finding.kernels)
      if (!check.problem.empty())
        rows.push_back(
            {"", "",
             fmt::format("{} by {}: {}", check.op, check.tactic, check.problem.substr(0, check.problem.find('\n')))});
    if (!finding.remedy.empty()) rows.push_back({"", "", finding.remedy});
  }
  return "planish " PLANISH_VERSION "\n" + table_text("<<<", rows);
}

int doctor(bool as_json) {
  const std::vector<Finding> findings = examine_machine();
  const bool ok = std::ranges::count(findings, Finding::Status::kWrong, &Finding::status) == 0;
  if (as_json) {
    Json result = {{"planish", PLANISH_VERSION}, {"ok", ok}};
    for (const Finding& finding : findings) result["findings"].push_back(finding_json(finding));
    print_json(result);
  } else {
    print(findings_text(findings));
  }
  return ok ? kDone : kBadInput;
}

}  // namespace

Action doctor_command(Grammar& grammar) {
  const auto as_json = std::make_shared<bool>();
  grammar.toggle("--json", "Print the results as JSON", *as_json);
  return [as_json](const CommonFlags& /*common*/) { return doctor(*as_json); };
}

}  // namespace planish::cli
