#include "cuda/tactics.h"

#include "cuda/tactics/family.h"

namespace planish::cuda {

std::vector<Candidate> candidates(const Step& step, const TacticQuery& query, const Gpu& gpu) {
  for (const std::vector<Operand>* operands : {&step.inputs, &step.outputs})
    for (const Operand& operand : *operands)
      if (operand.layout.count() > kMaxIndex) return {};
  // Each adds to the list if the step is its kind; the plainest come last.
  Candidates found;
  for (const auto add : {add_stem, add_conv_sm90, add_depthwise, add_conv_mma, add_conv, add_matmul_mma, add_matmul,
                         add_pool, add_pointwise, add_reduce, add_softmax, add_gather, add_resize})
    add({step, query, gpu}, found);
  return found;
}

}  // namespace planish::cuda
