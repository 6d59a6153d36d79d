#include "cpu/epilogue_form.h"

#include <algorithm>
#include <utility>

namespace planish::cpu {
namespace {

// Each peel_ function steps from a result to its operand, if the result has the form it looks for.
class Matcher {
 public:
  explicit Matcher(const Expr& expr) : code_(expr.code), at_(static_cast<int>(expr.code.size()) - 1) {}

  bool at_sums() const { return code_[at_].fn == Fn::kInput && code_[at_].integer == 0; }

  Residual peel_residual() {
    if (code_[at_].fn != Fn::kAdd) return {};
    for (const int side : {0, 1}) {
      Matcher addend = *this;
      addend.at_ = code_[at_].operands[side];
      const std::optional<Quantizer> quantizer = addend.peel_dequantize();
      if (code_[addend.at_].fn != Fn::kInput || addend.at_sums()) continue;
      at_ = code_[at_].operands[1 - side];
      return {static_cast<int>(code_[addend.at_].integer), quantizer};
    }
    return {};
  }

  // clamp(round(x / step)) * step
  std::optional<Grid> peel_grid() {
    Matcher inner = *this;
    const float step = inner.peel_constant(Fn::kMul).value_or(1);
    const Activation bounds = inner.peel_clamp();
    if (bounds.kind != Activation::Kind::kClamp || code_[inner.at_].fn != Fn::kRound) return std::nullopt;
    inner.at_ = code_[inner.at_].operands[0];
    if (inner.peel_scale() != static_cast<float>(1 / double{step})) return std::nullopt;
    at_ = inner.at_;
    return Grid{step, bounds.low, bounds.high};
  }

  Activation peel_activation() {
    if (code_[at_].fn == Fn::kSilu) {
      at_ = code_[at_].operands[0];
      return {.kind = Activation::Kind::kSilu};
    }
    if (const std::optional<float> slope = peel_leaky()) return {.kind = Activation::Kind::kLeaky, .slope = *slope};
    if (const std::optional<Activation> gated = peel_gated()) return *gated;
    return peel_clamp();
  }

  std::optional<SumForm> peel_sum() {
    const std::optional<Quantizer> result = peel_quantize();
    const Activation bounds = peel_clamp();
    if (!result || code_[at_].fn != Fn::kAdd) return std::nullopt;
    std::array<std::optional<Quantizer>, 2> addends;
    for (const int side : {0, 1}) {
      Matcher addend = *this;
      addend.at_ = code_[at_].operands[side];
      const std::optional<Quantizer> quantizer = addend.peel_dequantize();
      const Instruction& input = code_[addend.at_];
      if (input.fn == Fn::kInput && input.integer < 2) addends[input.integer] = quantizer;
    }
    if (!addends[0] || !addends[1]) return std::nullopt;
    const bool clamps = bounds.kind == Activation::Kind::kClamp;
    return SumForm{
        {*addends[0], *addends[1]}, clamps ? bounds.low : -INFINITY, clamps ? bounds.high : INFINITY, *result};
  }

 private:
  std::optional<Quantizer> peel_quantize() {
    if (code_[at_].fn != Fn::kCast || !is_byte(code_[at_].dtype)) return std::nullopt;
    Quantizer quantizer = {code_[at_].dtype};
    at_ = code_[at_].operands[0];
    const Activation bounds = peel_clamp();
    const float zero = peel_constant(Fn::kAdd).value_or(0);
    const auto lowest = static_cast<float>(quantizer.lowest());
    if (bounds.low != lowest || bounds.high != lowest + 255 ||
        zero != std::clamp(std::rint(zero), bounds.low, bounds.high) || code_[at_].fn != Fn::kRound)
      return std::nullopt;
    at_ = code_[at_].operands[0];
    quantizer.zero = static_cast<int>(zero);
    quantizer.scale = 1 / peel_scale();
    return std::isnormal(quantizer.scale) ? std::optional(quantizer) : std::nullopt;
  }

  std::optional<Quantizer> peel_dequantize() {
    Matcher inner = *this;
    const float scale = inner.peel_constant(Fn::kMul).value_or(1);
    const float shift = inner.peel_constant(Fn::kAdd).value_or(0);
    const Instruction& cast = code_[inner.at_];
    if (cast.fn != Fn::kCast || !is_byte(code_[cast.operands[0]].dtype) || shift != std::rint(shift) ||
        std::abs(shift) > 255)
      return std::nullopt;
    at_ = cast.operands[0];
    return Quantizer{code_[at_].dtype, scale, -static_cast<int>(shift)};
  }

  Activation peel_clamp() {
    const std::optional<float> high = peel_constant(Fn::kMin);
    const std::optional<float> low = peel_constant(Fn::kMax);
    if (!low && !high) return {};
    return {.kind = Activation::Kind::kClamp, .low = low.value_or(-INFINITY), .high = high.value_or(INFINITY)};
  }

  std::optional<float> peel_constant(Fn fn) {
    if (code_[at_].fn != fn) return std::nullopt;
    for (const int side : {0, 1}) {
      const Instruction& constant = code_[code_[at_].operands[side]];
      if (constant.fn != Fn::kConstant || std::isnan(constant.real)) continue;
      at_ = code_[at_].operands[1 - side];
      return static_cast<float>(constant.real);
    }
    return std::nullopt;
  }

  // A product with a constant, or a quotient by one whose reciprocal is as good. Gives 1 if there is neither.
  float peel_scale() {
    const Instruction& divisor = code_[code_[at_].operands[1]];
    if (code_[at_].fn != Fn::kDiv || divisor.fn != Fn::kConstant ||
        !std::isnormal(static_cast<float>(1 / divisor.real)))
      return peel_constant(Fn::kMul).value_or(1);
    at_ = code_[at_].operands[0];
    return static_cast<float>(1 / divisor.real);
  }

  // clamp(x * slope + shift), or erf(x * slope) + 1.
  std::optional<Activation> peel_gate() {
    Activation gate = peel_clamp();
    gate.shift = peel_constant(Fn::kAdd).value_or(0);
    if (gate.kind == Activation::Kind::kClamp) {
      gate.kind = Activation::Kind::kHardSwish;
    } else if (gate.shift == 1 && code_[at_].fn == Fn::kErf) {
      gate.kind = Activation::Kind::kGelu;
      at_ = code_[at_].operands[0];
    } else {
      return std::nullopt;
    }
    gate.slope = peel_scale();
    return gate;
  }

  // x * gate(x). Exporters put the constant factor of hard swish or GELU on either operand, or on the product.
  std::optional<Activation> peel_gated() {
    Matcher product = *this;
    const float outer = product.peel_scale();
    if (code_[product.at_].fn != Fn::kMul) return std::nullopt;
    for (const int side : {0, 1}) {
      Matcher gate = *this;
      gate.at_ = code_[product.at_].operands[side];
      const float inner = gate.peel_scale();
      std::optional<Activation> found = gate.peel_gate();
      Matcher x = *this;
      x.at_ = code_[product.at_].operands[1 - side];
      const float own = x.at_ == gate.at_ ? 1 : x.peel_scale();
      if (!found || x.at_ != gate.at_) continue;
      at_ = gate.at_;
      found->scale = outer * inner * own;
      return found;
    }
    return std::nullopt;
  }

  // select(x < 0, x * slope, x)
  std::optional<float> peel_leaky() {
    const Instruction& select = code_[at_];
    if (select.fn != Fn::kSelect) return std::nullopt;
    const Instruction& test = code_[select.operands[0]];
    const Instruction& bound = code_[test.operands[1]];
    const int x = select.operands[2];
    if (test.fn != Fn::kLess || test.operands[0] != x || bound.fn != Fn::kConstant || bound.real != 0)
      return std::nullopt;
    Matcher scaled = *this;
    scaled.at_ = select.operands[1];
    const std::optional<float> slope = scaled.peel_constant(Fn::kMul);
    if (!slope || scaled.at_ != x) return std::nullopt;
    at_ = x;
    return slope;
  }

  std::span<const Instruction> code_;
  int at_;
};

}  // namespace

std::optional<EpilogueForm> form_of(const Expr& expr) {
  Matcher matcher(expr);
  EpilogueForm form;
  form.grid = matcher.peel_grid();
  form.after = matcher.peel_residual();
  form.activation = matcher.peel_activation();
  form.before = matcher.peel_residual();
  if (!matcher.at_sums()) return std::nullopt;
  if (form.activation.kind == Activation::Kind::kNone && form.before.input == 0) std::swap(form.before, form.after);
  return form;
}

std::optional<SumForm> sum_form_of(const Expr& expr) { return Matcher(expr).peel_sum(); }

}  // namespace planish::cpu
