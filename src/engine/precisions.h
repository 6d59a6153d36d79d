// The precision of each node, where an engine has exceptions to its own.
#pragma once

#include "backend/target.h"
#include "engine/options.h"
#include "import/onnx/model.h"
#include "ir/graph.h"

namespace planish {

bool names_a_node(const LayerPrecision& rule, const onnx::Graph& graph);
// Whether an engine in one precision can have a layer in the other.
bool suits(Precision layer, Precision engine);

// A fused node is as wide as the widest of the user's nodes in it.
class Precisions {
 public:
  Precisions(Precision usual) : usual_(usual) {}  // NOLINT(google-explicit-constructor)
  // Fails if a rule is neither wide nor of the precision that the engine was asked for.
  Precisions(const Target& target, Precision wanted, const BuildOptions& options);

  Precision usual() const { return usual_; }
  Precision of(const Node& node) const;
  DType narrow_type() const { return stores_narrow_ ? activation_type(usual_) : DType::kFloat32; }
  // Whether it reads and writes float32 only, though others do not.
  bool is_wide(const Node& node) const { return activation_type(of(node)) != activation_type(usual_); }
  bool keeps_wide_results(const Node& node) const;
  const Quantization& quantization() const { return quantization_; }

 private:
  Precision usual_;
  Precision wide_ = Precision::kFp32;  // The quickest with float32's range.
  bool stores_narrow_ = true;
  std::vector<LayerPrecision> rules_;
  Overflows overflows_;
  Quantization quantization_;
};

}  // namespace planish
