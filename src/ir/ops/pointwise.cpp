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

// Calls store(i, element) with each cell, which holds a `from`, converted to T.
template <class T, class Store>
void convert_cells(const Cell* cells, DType from, int64_t count, const Store& store) {
  const bool real = is_float(from);
  for (int64_t i = 0; i < count; ++i) {
    if (real) {
      store(i, convert<T>(cells[i].real));
    } else {
      store(i, from == DType::kUint64 ? convert<T>(static_cast<uint64_t>(cells[i].integer))
                                      : convert<T>(cells[i].integer));
    }
  }
}

void cast_cells(const Cell* cells, DType from, DType to, int64_t count, Cell* result) {
  visit_dtype(
      to, [&]<class T>(T) { convert_cells<T>(cells, from, count, [&](int64_t i, T x) { result[i] = to_cell(x); }); });
}

// One instruction for a block of elements. `type` is that of the first operand.
void compute(const Instruction& instruction, DType type, std::array<const Cell*, 3> operands, int64_t count,
             Cell* result) {
  const Fn fn = instruction.fn;
  const auto [a, b, c] = operands;
  if (fn == Fn::kConstant) {
    std::fill_n(result, count, is_float(instruction.dtype) ? to_cell(instruction.real) : to_cell(instruction.integer));
  } else if (fn == Fn::kCast) {
    cast_cells(a, type, instruction.dtype, count, result);
  } else if (fn == Fn::kSelect) {
    for (int64_t i = 0; i < count; ++i) result[i] = a[i].integer != 0 ? b[i] : c[i];
  } else if (fn == Fn::kNot && type == DType::kBool) {
    for (int64_t i = 0; i < count; ++i) result[i] = to_cell(a[i].integer == 0);
  } else if (is_float(type)) {
    for (int64_t i = 0; i < count; ++i) result[i].real = real_function(fn, a[i].real, b[i].real);
    // Each step is rounded as a kernel rounds it, or a later floor or comparison could go the other way.
    cast_cells(result, type, computes_as_float32(instruction.dtype) ? DType::kFloat32 : instruction.dtype, count,
               result);
  } else {
    for (int64_t i = 0; i < count; ++i)
      result[i] = to_cell(type == DType::kUint64 ? integer_function<uint64_t>(fn, a[i].integer, b[i].integer)
                                                 : integer_function<int64_t>(fn, a[i].integer, b[i].integer));
    cast_cells(result, DType::kInt64, instruction.dtype, count, result);
  }
}

// Elements [first, first + count) of `input`, read through `layout`, a row at a time.
void load(const Tensor& input, const Layout& layout, int64_t first, int64_t count, Cell* cells) {
  const int64_t width = layout.shape.back();
  const int64_t stride = layout.strides.back();
  visit_dtype(input.dtype(), [&]<class T>(T) {
    const T* elements = input.as<const T>().data();
    for (int64_t done = 0; done < count;) {
      int64_t position = 0;
      for (int64_t axis = layout.rank() - 1, rest = first + done; axis >= 0; rest /= layout.shape[axis--])
        position += rest % layout.shape[axis] * layout.strides[axis];
      const int64_t run = std::min(count - done, width - (first + done) % width);
      for (int64_t i = 0; i < run; ++i) cells[done++] = to_cell(elements[position + i * stride]);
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
      compute(instruction, expr.code[a].dtype, {row(a), row(b), row(c)}, count, row(n));
    }
    visit_dtype(output.dtype(), [&]<class T>(T) {
      T* elements = output.as<T>().data() + first;
      convert_cells<T>(row(expr.code.size() - 1), output.dtype(), count, [&](int64_t i, T x) { elements[i] = x; });
    });
  }
}

}  // namespace planish
