#include "cpu/program.h"

#include <algorithm>

#include "backend/step.h"
#include "base/error.h"
#include "cpu/scalar_ops.h"
#include "ir/quantizer.h"

namespace planish::cpu {
namespace {

// Whether the function of bools or bytes is the same as that of the floats that hold them.
bool suits_floats(Fn fn, DType dtype) {
  const bool logical = fn == Fn::kNot || (fn >= Fn::kAnd && fn <= Fn::kXor);
  return fn == Fn::kMin || fn == Fn::kMax || fn >= Fn::kEqual || (logical && dtype == DType::kBool);
}

bool is_dense(const Block& block, int64_t rows, int64_t columns) {
  return block.column_stride == 1 && (rows == 1 || block.row_stride == columns);
}

}  // namespace

Program::Program(Isa isa, const Expr& expr, std::span<const DType> inputs, DType output) {
  std::vector<Value> values;
  for (const Instruction& instruction : expr.code) {
    std::vector<Value> sources(arity(instruction.fn));
    for (size_t i = 0; i < sources.size(); ++i) sources[i] = values[instruction.operands[i]];
    const DType operand_type = expr.code[instruction.operands[std::max<size_t>(sources.size(), 1) - 1]].dtype;
    if (instruction.fn == Fn::kInput) {
      const DType dtype = inputs[instruction.integer];

      values.push_back({.index = static_cast<int>(code_.size())});
      code_.push_back({.input = static_cast<int>(instruction.integer),
                       .load = load_kernel(isa, dtype),
                       .borrows = held_as(dtype) == dtype});
    } else if (instruction.fn == Fn::kConstant) {
      values.push_back(add_constant(instruction));
    } else if (instruction.fn == Fn::kCast) {
      // The store rounds a last cast by itself, but does not wrap one.
      const bool left_to_store = &instruction == &expr.code.back() && instruction.dtype == output &&
                                 held_as(operand_type) == held_as(output) && !is_byte(output);
      values.push_back(left_to_store ? sources[0] : add_cast(isa, sources[0], operand_type, instruction.dtype));
    } else {
      values.push_back(add_function(isa, instruction.fn, operand_type, sources));
    }
  }
  result_ = values.back();
  stores_as_held_ = held_as(output) == output;
  store_ = store_kernel(isa, output);
  allocate_registers();
}

Program::Value Program::add_constant(const Instruction& instruction) {
  const TensorType type = {held_as(instruction.dtype), {kMaxLanes}};
  const Tensor lanes = is_float(instruction.dtype)
                           ? Tensor::from_doubles(type, std::vector<double>(kMaxLanes, instruction.real))
                           : Tensor::from_integers(type, std::vector<int64_t>(kMaxLanes, instruction.integer));
  std::copy_n(lanes.data(), lanes.bytes(), reinterpret_cast<std::byte*>(constants_.emplace_back().data()));
  return {Value::Kind::kConstant, static_cast<int>(constants_.size()) - 1};
}

// Until allocate_registers(), a register is named after the code that computes it.
Program::Value Program::add_call(Operation operation, Fn fn, std::vector<Value> sources) {
  code_.push_back({.operation = operation, .fn = fn, .sources = std::move(sources)});
  return {.index = static_cast<int>(code_.size()) - 1};
}

Program::Value Program::add_cast(Isa isa, Value x, DType from, DType to) {
  if (from == DType::kInt8 && to == DType::kUint64)  // A negative integer wraps, where a float would not.
    return add_cast(isa, add_cast(isa, x, from, DType::kInt64), DType::kInt64, to);
  if (held_as(from) == DType::kFloat32 && (to == DType::kInt8 || to == DType::kUint8)) {
    const ElementwiseKernels& kernels = elementwise_kernels(isa);
    return add_call(to == DType::kInt8 ? kernels.to_int8 : kernels.to_uint8, Fn::kCast, {x});
  }
  return held_as(from) == to ? x : add_call(cast_operation(from, to), Fn::kCast, {x});
}

Program::Value Program::add_function(Isa isa, Fn fn, DType dtype, std::vector<Value> sources) {
  DType held = held_as(dtype);
  if (size_of(dtype) == 1 && !suits_floats(fn, dtype)) {
    held = DType::kInt64;
    for (Value& source : sources) source = add_cast(isa, source, dtype, held);
  }
  const Operation vectorised = held == DType::kFloat32 ? elementwise_kernels(isa).operation(fn) : nullptr;
  const Value result =
      add_call(vectorised != nullptr ? vectorised : scalar_operation(fn, held), fn, std::move(sources));
  return is_float(held) || fn >= Fn::kEqual ? result : add_cast(isa, result, held, dtype);
}

// A result never shares a register with its sources, whose elements may be of another size.
void Program::allocate_registers() {
  std::vector<size_t> last_use(code_.size());
  for (size_t i = 0; i < code_.size(); ++i)
    for (const Value& source : code_[i].sources)
      if (source.kind == Value::Kind::kRegister) last_use[source.index] = i;
  if (result_.kind == Value::Kind::kRegister) last_use[result_.index] = code_.size();

  const auto rename = [&](Value& value) {
    if (value.kind == Value::Kind::kConstant) return;
    const Code& producer = code_[value.index];
    value = producer.input >= 0 ? Value{Value::Kind::kInput, producer.input} : Value{.index = producer.result};
  };
  std::vector<size_t> busy_until;
  for (size_t i = 0; i < code_.size(); ++i) {
    auto free = std::find_if(busy_until.begin(), busy_until.end(), [&](size_t until) { return until < i; });
    if (free == busy_until.end()) free = busy_until.insert(free, 0);
    *free = last_use[i];
    code_[i].result = static_cast<int>(free - busy_until.begin());
    for (Value& source : code_[i].sources) rename(source);
  }
  rename(result_);
  registers_ = static_cast<int64_t>(busy_until.size());
}

void Program::run(std::span<const Block> inputs, const Block& output, int64_t rows, int64_t columns,
                  std::byte* scratch) const {
  const int64_t count = rows * columns;
  const bool whole_vectors = count % kMaxLanes == 0;  // Else a vector would reach past the end of the caller's block.
  std::array<const std::byte*, kMaxExprInputs> loaded = {};
  const auto source_of = [&](Value value) -> Source {
    if (value.kind == Value::Kind::kConstant)
      return {reinterpret_cast<const std::byte*>(constants_[value.index].data()), 0};
    return {value.kind == Value::Kind::kInput ? loaded[value.index] : scratch + value.index * kRegisterBytes};
  };

  for (const Code& code : code_) {
    std::byte* result = scratch + code.result * kRegisterBytes;
    if (code.input >= 0) {
      const Block& input = inputs[code.input];
      const bool borrowed = code.borrows && whole_vectors && is_dense(input, rows, columns);
      if (!borrowed) code.load(input, {result, columns}, rows, columns);
      loaded[code.input] = borrowed ? input.data : result;
      continue;
    }
    const bool direct = &code == &code_.back() && stores_as_held_ && whole_vectors && is_dense(output, rows, columns);
    Call call = {.fn = code.fn, .result = direct ? output.data : result, .count = count};
    for (size_t i = 0; i < code.sources.size(); ++i) call.sources[i] = source_of(code.sources[i]);
    code.operation(call);
    if (direct) return;
  }
  const Source result = source_of(result_);
  store_({const_cast<std::byte*>(result.data), columns & result.mask, 1 & result.mask}, output, rows, columns);
}

}  // namespace planish::cpu
