// The tuner's winners, kept on disk for each model of machine.
#pragma once

#include <map>
#include <string>

#include "backend/schedule.h"
#include "backend/target.h"

namespace planish {

// Tactic names by step key.
using Winners = std::map<std::string, std::string>;

// A step's key is the digest of its signature. Equal steps may have different winners, as their neighbours differ, so
// the second and later ones of a schedule add "-1", "-2" and so on.
std::vector<std::string> step_keys(const Schedule& schedule, bool dynamic);
// The key of the first step with the same signature.
std::string first_key(const std::string& key);

Winners load_winners(const TargetTraits& target);
// Adds to what is there. Of two processes that do so at once, one may lose its additions.
void store_winners(const TargetTraits& target, const Winners& winners);

}  // namespace planish
