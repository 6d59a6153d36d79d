#include "ir/ops/pointwise.h"

#include <algorithm>
#include <cmath>

#include "ir/layout.h"
#include "ir/scalar.h"

namespace planish {
namespace {

constexpr int64_t kBlock = 256;  // Elements interpreted at a time.

// Floats are held as double; integers and bools as 64 bits, extended according to their sign.
union Cell {
  double real;
  int64_t integer;
};

template <class T>
Cell to_cell(T value) {
  if constexpr (std::is_integral_v<T>) return {.integer = convert<int64_t>(value)};
  return {.real = convert<double>(value)};
}

template <class T>
T from_cell(Cell cell, DType dtype) {
  if (is_float(dtype)) return convert<T>(cell.real);
  return dtype == DType::kUint64 ? convert<T>(static_cast<uint64_t>(cell.integer)) : convert<T>(cell.integer);
}

Cell cast_cell(Cell cell, DType from, DType to) {
  return visit_dtype(to, [&]<class T>(T) { return to_cell(from_cell<T>(cell, from)); });
}

// `type` is that of the first operand.
Cell compute(const Instruction& instruction, DType type, Cell a, Cell b, Cell c) {
  const Fn fn = instruction.fn;
  if (fn == Fn::kConstant)
    return is_float(instruction.dtype) ? to_cell(instruction.real) : to_cell(instruction.integer);
  if (fn == Fn::kCast) return cast_cell(a, type, instruction.dtype);
  if (fn == Fn::kSelect) return a.integer != 0 ? b : c;
  if (fn == Fn::kNot && type == DType::kBool) return to_cell(a.integer == 0);
  if (is_float(type)) {
    const double result = real_function(fn, a.real, b.real);
    if (instruction.dtype == DType::kBool) return to_cell(result != 0);
    // Each step is rounded as a kernel rounds it, or a later floor or comparison could go the other way.
    return type == DType::kFloat64 ? to_cell(result) : to_cell(static_cast<float>(result));
  }
  const uint64_t result = type == DType::kUint64 ? integer_function<uint64_t>(fn, a.integer, b.integer)
                                                 : integer_function<int64_t>(fn, a.integer, b.integer);
  return cast_cell(to_cell(result), DType::kInt64, instruction.dtype);
}

// Elements [first, first + count) of `input`, read through `layout`.
void load(const Tensor& input, const Layout& layout, int64_t first, int64_t count, Cell* cells) {
  Shape index(layout.rank());
  for (int axis = layout.rank() - 1; axis >= 0; first /= layout.shape[axis--]) index[axis] = first % layout.shape[axis];
  visit_dtype(input.dtype(), [&]<class T>(T) {
    const T* elements = input.as<const T>().data();
    for (int64_t i = 0; i < count; ++i, next_index(index, layout.shape)) {
      int64_t position = 0;
      for (int axis = 0; axis < layout.rank(); ++axis) position += index[axis] * layout.strides[axis];
      cells[i] = to_cell(elements[position]);
    }
  });
}

}  // namespace

std::string Pointwise::attributes() const { return to_string(expr); }

std::vector<TensorType> Pointwise::infer(Types inputs) const {
  Shape shape;
  for (const TensorType& input : inputs) shape = broadcast_shapes(shape, input.shape);
  for (const Instruction& instruction : expr.code)
    PLANISH_ASSERT(instruction.fn != Fn::kInput || inputs[instruction.integer].dtype == instruction.dtype);
  return {{expr.dtype(), shape}};
}

void Pointwise::reference(Tensors inputs, Tensors outputs) const {
  const Tensor& output = outputs[0];
  Loop loop = {Layout::dense(output.shape())};
  for (const Tensor& input : inputs) loop.push_back(Layout::dense(input.shape()).broadcast_to(output.shape()));
  loop = simplified(loop);

  const int64_t total = output.count();
  const int64_t block = std::min(total, kBlock);
  std::vector<Cell> cells(expr.code.size() * block);
  const auto row = [&](size_t index) { return &cells[index * block]; };
  for (int64_t first = 0; first < total; first += block) {
    const int64_t count = std::min(block, total - first);
    for (size_t n = 0; n < expr.code.size(); ++n) {
      const Instruction& instruction = expr.code[n];
      if (instruction.fn == Fn::kInput) {
        load(inputs[instruction.integer], loop[instruction.integer + 1], first, count, row(n));
        continue;
      }
      const auto& [a, b, c] = instruction.operands;
      for (int64_t i = 0; i < count; ++i)
        row(n)[i] = compute(instruction, expr.code[a].dtype, row(a)[i], row(b)[i], row(c)[i]);
    }
    visit_dtype(output.dtype(), [&]<class T>(T) {
      T* elements = output.as<T>().data() + first;
      for (int64_t i = 0; i < count; ++i) elements[i] = from_cell<T>(row(expr.code.size() - 1)[i], dtype_of<T>());
    });
  }
}

}  // namespace planish
