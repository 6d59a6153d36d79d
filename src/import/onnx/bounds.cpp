#include "import/onnx/bounds.h"

#include <algorithm>
#include <cmath>

#include "import/onnx/limits.h"
#include "ir/ops/concat.h"
#include "ir/ops/gather.h"
#include "ir/ops/nms.h"
#include "ir/ops/non_zero.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/reduce.h"
#include "ir/ops/top_k.h"
#include "ir/ops/view.h"

namespace planish::onnx {
namespace {

using Known = std::optional<Bounds>;

constexpr int64_t kLargest = 1 << 24;  // float32 is exact up to here, and a product of two fits 64 bits.
constexpr int kMostVisits = 200;       // Shape arithmetic is short; a longer search is given up.

// Within these, arithmetic in that type neither rounds nor wraps.
Bounds exact_range(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  const int64_t most = size_of(dtype) < 4 ? 127 : kLargest;
  return {is_float(dtype) || is_signed_integer(dtype) ? -most : 0, most};
}

Known if_exact(Known bounds, DType dtype) {
  const Bounds range = exact_range(dtype);
  return bounds && bounds->within(range.low, range.high) ? bounds : std::nullopt;
}

Known exactly(double number) {
  if (number != std::floor(number) || std::abs(number) > kLargest) return std::nullopt;
  return Bounds{static_cast<int64_t>(number), static_cast<int64_t>(number)};
}

Known either(Known a, Known b) {
  if (!a || !b) return std::nullopt;
  return Bounds{std::min(a->low, b->low), std::max(a->high, b->high)};
}

Bounds truth(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }

Known combined(Fn fn, Bounds a, Bounds b) {
  switch (fn) {
    case Fn::kAdd: return Bounds{a.low + b.low, a.high + b.high};
    case Fn::kSub: return Bounds{a.low - b.high, a.high - b.low};
    case Fn::kMul: {
      const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      return Bounds{low, high};
    }
    case Fn::kMin: return Bounds{std::min(a.low, b.low), std::min(a.high, b.high)};
    case Fn::kMax: return Bounds{std::max(a.low, b.low), std::max(a.high, b.high)};
    case Fn::kLess: return truth(a.high < b.low, a.low >= b.high);
    case Fn::kLessEqual: return truth(a.high <= b.low, a.low > b.high);
    case Fn::kEqual: return truth(a.single() && b.single() && a.low == b.low, a.high < b.low || a.low > b.high);
    default: return std::nullopt;
  }
}

// For an instruction that has operands.
Known result_of(const Instruction& instruction, const std::vector<Known>& earlier) {
  const Known& a = earlier[instruction.operands[0]];
  const Known& b = earlier[instruction.operands[1]];
  const Known& c = earlier[instruction.operands[2]];
  const bool logical = instruction.dtype == DType::kBool;
  if (instruction.fn == Fn::kSelect) return !a || !a->single() ? either(b, c) : a->low != 0 ? b : c;
  if (!a) return std::nullopt;
  if (instruction.fn == Fn::kCast) return logical ? truth(a->low > 0 || a->high < 0, a->within(0, 0)) : a;
  if (instruction.fn == Fn::kNot && logical) return Bounds{1 - a->high, 1 - a->low};
  if (arity(instruction.fn) != 2 || !b) return std::nullopt;
  if (logical && instruction.fn == Fn::kAnd) return combined(Fn::kMin, *a, *b);
  return combined(logical && instruction.fn == Fn::kOr ? Fn::kMax : instruction.fn, *a, *b);
}

int64_t position_in(const Layout& layout, int64_t element) {
  if (element == kEveryElement) return kEveryElement;
  int64_t position = layout.offset;
  for (int axis = layout.rank() - 1; axis >= 0; element /= layout.shape[axis--])
    position += element % layout.shape[axis] * layout.strides[axis];
  return position;
}

class Prover {
 public:
  Known of(const Value* value, int64_t element) {
    if (++visits_ > kMostVisits || value->count() == 0) return std::nullopt;
    if (value->count() == 1) element = 0;
    if (value->constant) return of_constant(*value->constant, element);
    return value->producer ? if_exact(of_result(*value->producer, value, element), value->dtype()) : std::nullopt;
  }

 private:
  static Known of_constant(const Constant& constant, int64_t element) {
    if (constant.type().count() > kMaxPaddedExtent) return std::nullopt;
    const std::vector<double> numbers = constant.tensor().doubles();
    if (element != kEveryElement) return exactly(numbers[element]);
    Known all = exactly(numbers[0]);
    for (const double number : numbers) all = either(all, exactly(number));
    return all;
  }

  Known of_result(const Node& node, const Value* value, int64_t element) {
    const Value* x = node.inputs[0];
    const bool first = value == node.outputs[0];
    if (const auto* view = node.op.as<View>()) return of(x, position_in(view->layout, element));
    if (const auto* pointwise = node.op.as<Pointwise>()) return of_expression(pointwise->expr, node, element);
    if (const auto* concat = node.op.as<Concat>()) return of_parts(node, concat->axis, element);
    if (const auto* reduce = node.op.as<Reduce>()) return of_extreme(reduce->kind, x, value);
    if (const auto* nms = node.op.as<Nms>()) return first ? Bounds{-1, x->shape()[1] - 1} : Bounds{0, nms->capacity};
    if (node.op.as<NonZero>()) return Bounds{0, x->shape().back() - (first ? 1 : 0)};
    if (node.op.as<TopK>() && !first) return Bounds{0, x->shape().back() - 1};
    return node.op.as<Gather>() ? of(x, kEveryElement) : std::nullopt;
  }

  Known of_expression(const Expr& expr, const Node& node, int64_t element) {
    std::vector<Known> known(expr.code.size());
    for (size_t i = 0; i < known.size(); ++i) {
      const Instruction& instruction = expr.code[i];
      if (instruction.fn == Fn::kInput) {
        const Value* input = node.inputs[instruction.integer];
        known[i] = of(input, position_in(Layout::dense(input->shape()).broadcast_to(node.output()->shape()), element));
      } else if (instruction.fn == Fn::kConstant) {
        known[i] = exactly(is_float(instruction.dtype) ? instruction.real : static_cast<double>(instruction.integer));
      } else {
        known[i] = result_of(instruction, known);
      }
      known[i] = if_exact(known[i], instruction.dtype);
    }
    return known.back();
  }

  Known of_parts(const Node& node, int axis, int64_t element) {
    Known all;
    for (const Value* part : node.inputs) {
      if (element != kEveryElement && axis == 0) {
        if (element < part->count()) return of(part, element);
        element -= part->count();
      } else if (part->count() > 0) {
        const Known own = of(part, kEveryElement);
        if (!own) return std::nullopt;
        all = either(all.value_or(*own), own);
      }
    }
    return all;
  }

  Known of_extreme(Reduce::Kind kind, const Value* x, const Value* result) {
    if (result->count() != 1 || (kind != Reduce::Kind::kMin && kind != Reduce::Kind::kMax)) return std::nullopt;
    Known extreme = of(x, 0);
    for (int64_t i = 1; extreme && i < x->count(); ++i) {
      const Known next = of(x, i);
      extreme = next ? combined(kind == Reduce::Kind::kMin ? Fn::kMin : Fn::kMax, *extreme, *next) : std::nullopt;
    }
    return extreme;
  }

  int visits_ = 0;
};

}  // namespace

std::optional<Bounds> bounds_of(const Value* value, int64_t element) { return Prover().of(value, element); }

std::optional<Tensor> proven_tensor(const Value* value) {
  if (value->count() > kMaxRank) return std::nullopt;
  Shape elements;
  for (int64_t i = 0; i < value->count(); ++i) {
    const Known bounds = bounds_of(value, i);
    if (!bounds || !bounds->single()) return std::nullopt;
    elements.push_back(bounds->low);
  }
  return Tensor::from_integers({DType::kInt64, value->shape()}, elements).cast(value->dtype());
}

}  // namespace planish::onnx
