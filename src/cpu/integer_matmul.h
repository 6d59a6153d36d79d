// The tactics for a MatMul of int32.
#pragma once

#include "cpu/tactics.h"

namespace planish::cpu {

std::vector<Tactic> integer_matmul_tactics(const Machine& machine, const Step& step);

}  // namespace planish::cpu
