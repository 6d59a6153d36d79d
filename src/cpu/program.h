// Runs any expression a block at a time. Each instruction is one loop over a block in L1, so interpreting costs little.
#pragma once

#include "cpu/kernels/copy.h"
#include "cpu/kernels/elementwise.h"

namespace planish::cpu {

class Program {
 public:
  static constexpr int64_t kBlock = 1024;  // The most elements in a run.

  // The types are those in memory.
  Program(Isa isa, const Expr& expr, std::span<const DType> inputs, DType output);

  int64_t scratch_bytes() const { return registers_ * kRegisterBytes; }
  int64_t cycles(int64_t elements) const { return elements * static_cast<int64_t>(code_.size() + 1) / 4; }  // Rough.

  // The output may be the very block of a float32 input.
  void run(std::span<const Block> inputs, const Block& output, int64_t rows, int64_t columns, std::byte* scratch) const;

 private:
  static constexpr int64_t kRegisterBytes = kBlock * 8 + 128;  // Not a multiple of 4096, where loads and stores alias.

  struct Value {
    enum class Kind : uint8_t { kRegister, kInput, kConstant };
    Kind kind = Kind::kRegister;
    int index = -1;
  };
  // Loads an input, or else computes.
  struct Code {
    int input = -1;
    Copy load = nullptr;
    bool borrows = false;  // Whether the input can be read where it is, if it is dense.
    Operation operation = nullptr;
    Fn fn = Fn::kInput;
    std::vector<Value> sources;
    int result = 0;  // A register.
  };

  Value add_constant(const Instruction& instruction);
  Value add_call(Operation operation, Fn fn, std::vector<Value> sources);
  Value add_cast(Isa isa, Value x, DType from, DType to);
  Value add_function(Isa isa, Fn fn, DType dtype, std::vector<Value> sources);
  void allocate_registers();

  std::vector<Code> code_;
  std::vector<std::array<int64_t, kMaxLanes>> constants_;
  Value result_;
  Copy store_ = nullptr;
  bool stores_as_held_ = false;
  int64_t registers_ = 0;
};

}  // namespace planish::cpu
