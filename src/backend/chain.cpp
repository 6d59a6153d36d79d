#include "backend/chain.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "ir/ops/conv.h"
#include "ir/ops/pool.h"

namespace planish {
namespace {

constexpr int64_t kLeastBytes = 256 << 10;       // A smaller tensor stays in the cache anyway.
constexpr int64_t kMostWeightBytes = 128 << 10;  // They stay there too, beside the rows.
constexpr int64_t kMostTaps = 49;
constexpr size_t kMostInputs = 32;  // See Tactic::packed_inputs.

bool is_depthwise(const Step& step) {
  const Conv* conv = step.op.as<Conv>();
  return conv && conv->groups > 1 && conv->groups == step.inputs[0].shape()[1] &&
         conv->groups == step.outputs[0].shape()[1];
}

bool is_link(const Step& step, bool is_first) {
  const Conv* conv = step.op.as<Conv>();
  const Pool* pool = step.op.as<Pool>();
  if (!conv && !pool) return false;
  const Window& window = Chain::window_of(step);
  if (window.rank() != 2 || window.taps() > kMostTaps || step.outputs.size() != 1 ||
      step.inputs[0].dtype != DType::kFloat32 || step.outputs[0].dtype != DType::kFloat32)
    return false;
  // Kernels leave out an axis of one pixel, and would then number the rows differently.
  for (const Shape* shape : {&step.inputs[0].shape(), &step.outputs[0].shape()})
    if ((*shape)[2] < 2 || (*shape)[3] < 2) return false;
  if (pool) return true;
  if (!step.inputs[1].constant || !step.inputs[2].constant ||
      step.inputs[1].constant->type().bytes() > kMostWeightBytes)
    return false;
  const bool is_stem = is_first && step.inputs[0].shape()[1] <= kStemChannels;
  return is_depthwise(step) || (conv->groups == 1 && (is_stem || window == Window::unit(2)));
}

}  // namespace

const Window& Chain::window_of(const Step& link) {
  return link.op.as<Conv>() ? link.op.as<Conv>()->window : link.op.as<Pool>()->window;
}

std::string Chain::attributes() const {
  std::string text;
  for (const Step& link : links) text += link.op.text();
  return text;
}

std::vector<TensorType> Chain::infer(Types /*inputs*/) const {
  return {{DType::kFloat32, links.back().outputs[0].shape()}};
}

void Chain::reference(Tensors inputs, Tensors outputs) const {
  Tensor passing = inputs[0];
  const Tensor* next = inputs.data() + 1;
  for (const Step& link : links) {
    std::vector<Tensor> own = {passing};
    while (own.size() < link.inputs.size()) own.push_back(*next++);
    passing = link.op.evaluate(own)[0];
  }
  std::copy_n(passing.data(), passing.bytes(), outputs[0].data());
}

Step chain_of(std::vector<Step> links) {
  PLANISH_ASSERT(links.size() <= Chain::kMostLinks);
  Step step = {Chain{links}, {links[0].inputs[0]}, links.back().outputs, links[0].precision};
  for (const Step& link : links) {
    step.inputs.insert(step.inputs.end(), link.inputs.begin() + 1, link.inputs.end());
    add_origins(step, link);
  }
  return step;
}

void join_chains(std::vector<Step>& steps, int first_private) {
  std::map<int, int> uses = buffer_uses(steps);
  const auto only_feeds = [&](const Step& step, const Step& next) {
    const Operand& result = step.outputs[0];
    return result.buffer >= first_private && uses[result.buffer] == 2 && next.inputs[0].buffer == result.buffer &&
           next.inputs[0].layout == result.layout && next.precision == step.precision &&
           result.layout == Layout::channels_last(result.shape(), result.shape()[1]) &&
           result.layout.count() * size_of(result.dtype) >= kLeastBytes;
  };
  std::vector<Step> joined;
  for (auto first = steps.begin(), end = first; first != steps.end(); first = end) {
    size_t inputs = first->inputs.size();
    for (++end; is_link(*first, true) && end != steps.end() && end - first < Chain::kMostLinks; ++end) {
      inputs += end->inputs.size();
      if (!is_link(*end, false) || !only_feeds(end[-1], *end) || inputs > kMostInputs) break;
    }
    // A chain that is cut short ends where the least passes on.
    if (end - first == Chain::kMostLinks)
      end = std::ranges::min_element(std::reverse_iterator(end), std::reverse_iterator(first + 2), {},
                                     [](const Step& step) { return step.outputs[0].layout.count(); })
                .base();
    if (end - first > 1 && std::any_of(first, end, is_depthwise)) {
      joined.push_back(chain_of({first, end}));
    } else {
      std::move(first, end, std::back_inserter(joined));
    }
  }
  steps = std::move(joined);
}

}  // namespace planish
