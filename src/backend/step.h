// One fused op with its operands laid out in memory: what a target is asked to run.
#pragma once

#include <map>

#include "backend/precision.h"
#include "ir/constant.h"
#include "ir/expr.h"
#include "ir/layout.h"
#include "ir/op.h"

namespace planish {

// Every buffer starts at a multiple of this, the caller's included.
inline constexpr int64_t kBufferAlignment = 16;

struct Operand {
  // What is in memory, and what the op sees. They differ only among float32, float16 and bfloat16: a kernel converts
  // as it loads and stores, and computes in float32.
  DType dtype = DType::kFloat32;
  DType logical = DType::kFloat32;
  // From the start of the buffer. The offset tells a tactic the alignment; the address a kernel gets includes it.
  Layout layout;
  int buffer = -1;                   // Which of the schedule's buffers; -1 for a constant.
  std::optional<Constant> constant;  // Then the layout is over its row-major elements.

  const Shape& shape() const { return layout.shape; }
};

// Layouts that the scheduler promises, so that fast kernels need no others:
//
// - Conv and Pool: input 0 and the outputs are channels-last (Layout::pixel_pitch), with an offset and a pitch that
//   are multiples of TargetTraits::pixel_alignment. A Conv's input has the precision's activation_type(), and its
//   outputs that type or float32. The exception is a stem, a Conv with one group and at most kStemChannels input
//   channels: it reads any layout, of that type or float32. Constant weights and biases are dense.
//   Integers, in or out, come only as TargetTraits::integers allows, and a `row_width` only with `writes_rows`. Then
//   the window has at most two axes, and the output and the operands are float32, at any offsets that fit an int.
// - Epilogue operands are already broadcast to the result's shape, and have any strides.
// - Pointwise: all operands have one shape, of rank at most kMaxLoopRank once simplified(), and any strides. Every
//   copy, cast and transposition is one of these.
// - MatMul, Reduce, Softmax, Gather and Resize: any strides. A product with a constant matrix arrives as a Conv.
// - Norm and Attention: rows lie as pixels do, at any aligned strides (a mask's at any); q, k, v as a Conv's input.
// - Any other op: dense, but for a table of boxes. Concat, View and empty results make no step; inputs may be empty.
// - An output overlaps no other operand, and the gaps in its layout belong to other tensors: never write to them,
//   and never let what they hold reach a result.
struct Step {
  Op op;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  Precision precision = Precision::kFp32;
  std::vector<std::string> origins;  // The user's nodes.
};

inline constexpr int kMaxLoopRank = 8;

// Everything about a step that can change which tactic is fastest; no weights and no addresses.
std::string signature(const Step& step);
// The least work a step takes.
int64_t flops(const Step& step);
int64_t bytes_moved(const Step& step);

// For rules that join steps: how many operands lie in each buffer, and crediting a step with the nodes of a part.
std::map<int, int> buffer_uses(std::span<const Step> steps);
void add_origins(Step& step, const Step& part);
// The only input that is not a constant; null if there is not just one.
const Operand* source_of(const Step& step);

}  // namespace planish
