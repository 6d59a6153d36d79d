#include "cuda/source.h"

#include <bit>

#include "base/error.h"
#include "ir/quantizer.h"

namespace planish::cuda {
namespace {

std::string_view computed_type(DType dtype) { return computes_as_float32(dtype) ? "float" : device_type(dtype); }

std::string literal(const Instruction& constant) {
  if (!is_float(constant.dtype))
    return fmt::format("{}({}ULL)", device_type(constant.dtype), static_cast<uint64_t>(constant.integer));
  const bool wide = constant.dtype == DType::kFloat64;
  const double value = wide ? constant.real : static_cast<float>(constant.real);
  if (std::isfinite(value)) return fmt::format("{:a}{}", value, wide ? "" : "F");
  return fmt::format("__longlong_as_double(i64({:#x}ULL))", std::bit_cast<uint64_t>(value));
}

std::string value_of(const Instruction& instruction, const Expr& expr) {
  const Fn fn = instruction.fn;
  if (fn == Fn::kInput) return fmt::format("x{}", instruction.integer);
  if (fn == Fn::kConstant) return literal(instruction);
  if (fn == Fn::kCast) {
    // A vector hands its bytes over as floats already.
    const Instruction& from = expr.code[instruction.operands[0]];
    const bool as_given = from.fn == Fn::kInput && is_byte(from.dtype) && is_float(instruction.dtype);
    return fmt::format("widen(convert<{}>({}))", device_type(instruction.dtype),
                       as_given ? value_of(from, expr) : fmt::format("t{}", instruction.operands[0]));
  }
  const bool keyword = fn == Fn::kNot || fn == Fn::kAnd || fn == Fn::kOr || fn == Fn::kXor;
  std::string call = fmt::format("M::{}{}(", keyword ? "bit_" : "", name_of(fn));
  for (int i = 0; i < arity(fn); ++i) call += fmt::format("{}t{}", i > 0 ? ", " : "", instruction.operands[i]);
  return call + ")";
}

}  // namespace

std::string_view device_type(DType dtype) {
  switch (dtype) {
    case DType::kUint8: return "u8";
    case DType::kInt8: return "i8";
    case DType::kUint16: return "u16";
    case DType::kInt16: return "short";
    case DType::kUint32: return "u32";
    case DType::kInt32: return "int";
    case DType::kUint64: return "u64";
    case DType::kInt64: return "i64";
    case DType::kBool: return "bool";
    case DType::kFloat16: return "Half";
    case DType::kBFloat16: return "BFloat16";
    case DType::kFloat64: return "double";
    case DType::kFloat32: break;
  }
  return "float";
}

Source& Source::constant(std::string_view name, int64_t value) { return constant(name, std::to_string(value)); }

Source& Source::constant(std::string_view name, std::string_view initializer) {
  members_ += fmt::format("  static constexpr auto {} = {};\n", name, initializer);
  return *this;
}

Source& Source::type(std::string_view name, std::string_view definition) {
  members_ += fmt::format("  using {} = {};\n", name, definition);
  return *this;
}

Source& Source::expression(const Expr& expr, size_t inputs, bool narrow_result) {
  type("M", narrow_result ? "NarrowMath" : "Math");
  std::string types;
  std::string parameters;
  for (size_t i = 0; i < inputs; ++i) {
    types += fmt::format(", class X{}", i);
    parameters += fmt::format("{}[[maybe_unused]] X{} x{}", i > 0 ? ", " : "", i, i);
  }
  members_ += fmt::format("  template <class Result = {}{}>\n  PLANISH_DEVICE static Result apply({}) {{\n",
                          computed_type(expr.dtype()), types, parameters);
  for (size_t i = 0; i < expr.code.size(); ++i)
    members_ += fmt::format("    [[maybe_unused]] const {} t{} = {};\n", computed_type(expr.code[i].dtype), i,
                            value_of(expr.code[i], expr));
  members_ += fmt::format("    return t{};\n  }}\n", expr.code.size() - 1);
  return *this;
}

Source& Source::cluster(int size) {
  if (size > 1) attributes_ = fmt::format("__cluster_dims__(1, 1, {})", size);
  return *this;
}

std::string Source::text() const {
  return fmt::format(
      "#include \"{}\"\nnamespace planish::cuda {{\nstruct Config {{\n{}}};\nPLANISH_KERNEL({}<Config>, {})\n}}\n",
      file_, members_, kernel_, attributes_);
}

}  // namespace planish::cuda
