// What an engine holds for each target, as `inspect` and `build --target` show it.
#pragma once

#include "planish/json.h"

namespace planish::cli {

Json target_json(const TargetRecord& target);
// "61 tactics, none guessed; 43 compiled kernels (1.2 MiB), for CUDA 12 or later"
std::string holdings_text(const TargetRecord& target);

}  // namespace planish::cli
