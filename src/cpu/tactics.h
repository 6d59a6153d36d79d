// The tactics for each op, best guess first. The machine and the step outlive them and their kernels.
#pragma once

#include "backend/target.h"
#include "cpu/machine.h"

namespace planish::cpu {

std::vector<Tactic> pointwise_tactics(const Machine& machine, const Step& step);
std::vector<Tactic> gather_tactics(const Machine& machine, const Step& step);
std::vector<Tactic> selection_tactics(const Machine& machine, const Step& step);  // None for other ops.
std::vector<Tactic> pipeline_tactics(const Machine& machine, const Step& step);   // None for other ops.

// These take 8-bit integers.
std::vector<Tactic> byte_conv_tactics(const Machine& machine, const Step& step, const TacticQuery& query);
std::vector<Tactic> byte_sum_tactics(const Machine& machine, const Step& step);    // None for other expressions.
std::vector<Tactic> byte_table_tactics(const Machine& machine, const Step& step);  // None for other types.
std::vector<Tactic> byte_pool_tactics(const Machine& machine, const Step& step);

// These take float32 tensors only, but for the operands of an epilogue.
std::vector<Tactic> attention_tactics(const Machine& machine, const Step& step);
std::vector<Tactic> chain_tactics(const Machine& machine, const Target& target, const Step& step);
std::vector<Tactic> conv_tactics(const Machine& machine, const Step& step, const TacticQuery& query);
std::vector<Tactic> depthwise_tactics(const Machine& machine, const Step& step);
std::vector<Tactic> matmul_tactics(const Machine& machine, const Step& step);
std::vector<Tactic> norm_tactics(const Machine& machine, const Step& step);
std::vector<Tactic> pool_tactics(const Machine& machine, const Step& step);
std::vector<Tactic> reduce_tactics(const Machine& machine, const Step& step);
std::vector<Tactic> resize_tactics(const Machine& machine, const Step& step);
std::vector<Tactic> softmax_tactics(const Machine& machine, const Step& step);

// For a kernel that needs nothing but the machine and the step.
template <class K>
std::vector<Tactic> only_tactic(const char* name, const Machine& machine, const Step& step) {
  return {{.name = name, .prepare = [&](WeightStore&) { return std::shared_ptr<const Kernel>(new K(machine, step)); }}};
}

}  // namespace planish::cpu
