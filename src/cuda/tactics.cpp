#include "cuda/tactics.h"

#include <array>

#include "cuda/tactics/family.h"

namespace planish::cuda {
namespace {

// Each adds to the list if the step is its kind; the plainest come last.
constexpr std::array kFamilies = {add_stem,       add_conv_sm90, add_depthwise, add_conv_mma,  add_conv,
                                  add_matmul_mma, add_matmul,    add_pool,      add_pointwise, add_reduce,
                                  add_softmax,    add_norm,      add_attention, add_gather,    add_resize,
                                  add_selection,  add_scatter,   add_roi_align, add_pipeline};

constexpr std::pair<std::string_view, LaunchSetting> kLaunchSettings[] = {{"+s76", {76 * 1024, false}},
                                                                          {"+s114", {114 * 1024, false}},
                                                                          {"+early", {0, true}},
                                                                          {"+s114_early", {114 * 1024, true}}};

// Of all but the plainest, which stays last.
void add_launch_settings(Candidates& found) {
  Candidates variants;
  for (const Candidate& base : std::span(found).first(found.size() - 1)) {
    for (const auto& [suffix, setting] : kLaunchSettings) {
      if (setting.least_shared_bytes != 0 && (base.spread_from == 0 || base.spread_from >= setting.least_shared_bytes))
        continue;
      Candidate& variant = variants.emplace_back(base);
      variant.name += suffix;
      variant.setting = setting;
    }
  }
  found.insert(found.end() - 1, std::make_move_iterator(variants.begin()), std::make_move_iterator(variants.end()));
}

}  // namespace

std::vector<Candidate> candidates(const Step& step, const TacticQuery& query, const Gpu& gpu) {
  for (const std::vector<Operand>* operands : {&step.inputs, &step.outputs})
    for (const Operand& operand : *operands)
      if (operand.layout.count() > kMaxIndex) return {};
  const Request request = {step, query, gpu};
  Candidates found;
  if (query.only_plainest) {
    for (auto add = kFamilies.rbegin(); add != kFamilies.rend() && found.empty(); ++add) (*add)(request, found);
    return found.empty() ? found : Candidates{found.back()};
  }
  for (const auto add : kFamilies) {
    add(request, found);
    const auto wanted = std::ranges::find_if(found, [&](const Candidate& one) { return is_wanted(request, one.name); });
    if (!query.only_wanted || wanted == found.end()) continue;
    found = {*wanted, *wanted};  // The last gets no settings.
    if (gpu.has_dependent_launch()) add_launch_settings(found);
    found.pop_back();
    return found;
  }
  if (gpu.has_dependent_launch() && !found.empty()) add_launch_settings(found);
  return found;
}

}  // namespace planish::cuda
