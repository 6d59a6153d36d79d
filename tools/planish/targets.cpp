#include "planish/targets.h"

#include "backend/tuner.h"
#include "planish/text.h"

namespace planish::cli {
namespace {

int64_t kernel_bytes(const TargetRecord& target) {
  int64_t bytes = 0;
  for (const auto& [digest, binary] : target.binaries) bytes += static_cast<int64_t>(binary.size());
  return bytes;
}

}  // namespace

Json target_json(const TargetRecord& target) {
  return {{"kind", target.kind},
          {"name", target.name},
          {"tactic_count", target.tactics.size()},
          {"guessed_count", count_guesses(target.tactics)},
          {"kernel_count", target.binaries.size()},
          {"kernel_bytes", kernel_bytes(target)},
          {"cuda_major", target.cuda_major == 0 ? Json() : Json(target.cuda_major)}};
}

std::string holdings_text(const TargetRecord& target) {
  const int64_t guesses = count_guesses(target.tactics);
  std::string text = fmt::format("{}, {} guessed", count_text(std::ssize(target.tactics), "tactic"),
                                 guesses == 0 ? "none" : std::to_string(guesses));
  if (!target.binaries.empty())
    text += fmt::format("; {} ({})", count_text(std::ssize(target.binaries), "compiled kernel"),
                        size_text(kernel_bytes(target)));
  if (target.cuda_major != 0) text += fmt::format(", for CUDA {} or later", target.cuda_major);
  return text;
}

}  // namespace planish::cli
