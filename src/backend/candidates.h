// The tactics that may run a step, and compiling them.
#pragma once

#include "backend/target.h"

namespace planish {

// The target's tactics, or else the reference. Never empty.
std::vector<Tactic> candidates(const Target& target, const Step& step, const TacticQuery& query);
// Null if there is none of that name.
const Tactic* find_tactic(std::span<const Tactic> tactics, std::string_view name);
// The distinct sources, none of them empty.
std::vector<std::string> sources_of(std::span<const Tactic> tactics);

// "NAME+SUFFIX" is NAME with other launch settings, which matter only beside its neighbours.
inline std::string_view base_name(std::string_view name) { return name.substr(0, name.find('+')); }

}  // namespace planish
