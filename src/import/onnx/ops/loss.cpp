// Classification losses.
#include "import/onnx/ops/index.h"
#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

void set_loss(OnnxNode& n, Wire log_probabilities) {
  const Wire x = log_probabilities.widened();
  Wire targets = n.input(1).cast(DType::kInt64);
  const Wire ignored = n.has("ignore_index") ? call(Fn::kEqual, targets, n.index(n.integer("ignore_index")))
                                             : targets.filled(targets.shape(), 0).cast(DType::kBool);
  targets = select(ignored, targets.filled({}, 0), targets);
  const Wire zero = x.filled({}, 0);
  const Wire weights =
      select(ignored, zero, n.has_input(2) ? n.input(2).widened().gather(0, targets) : x.filled({}, 1));
  Wire loss = select(ignored, zero, gather_elements(n, x, targets.unsqueeze(1), 1).pick(1, 0).call(Fn::kNeg) * weights);
  enum { kMean, kSum, kNone };
  const int reduction = n.choice("reduction", {"mean", "sum", "none"});
  if (reduction != kNone) loss = loss.flatten().sum(0);
  if (reduction == kMean) loss = loss / weights.flatten().sum(0);
  n.set(loss.cast(log_probabilities.dtype()));
}

void negative_log_likelihood(OnnxNode& n) { set_loss(n, n.input(0)); }

void softmax_cross_entropy(OnnxNode& n) {
  const Wire log_probabilities = n.input(0).softmax(1, true);
  set_loss(n, log_probabilities);
  n.set(1, log_probabilities);
}

}  // namespace

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", {negative_log_likelihood}},
      {"SoftmaxCrossEntropyLoss", {softmax_cross_entropy}},
  };
}

}  // namespace planish::onnx
