// The tactic that every step has: its op's reference, on the host.
#pragma once

#include "backend/tactic.h"

namespace planish {

Tactic reference_tactic(const Step& step);

}  // namespace planish
