// An expression from one or two bytes to a byte, as a table. Between the convolutions of a quantised model, most are.
#include <algorithm>
#include <numeric>

#include "cpu/program.h"
#include "cpu/tactics.h"
#include "cpu/walk.h"
#include "ir/ops/pointwise.h"
#include "ir/quantizer.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace planish::cpu {
namespace {

constexpr int64_t kValues = 256;

void look_up(const uint8_t* table, const uint8_t* source, uint8_t* target, int64_t count) {
  for (int64_t i = 0; i < count; ++i) target[i] = table[source[i]];
}

#if defined(__x86_64__)
// NOLINTBEGIN(portability-simd-intrinsics): Highway has no lookup across a whole vector of bytes.
[[gnu::target("avx512bw,avx512vbmi,bmi2")]] void look_up_in_vectors(const uint8_t* table, const uint8_t* source,
                                                                    uint8_t* target, int64_t count) {
  const __m512i quarters[] = {_mm512_loadu_si512(table), _mm512_loadu_si512(table + 64),
                              _mm512_loadu_si512(table + 128), _mm512_loadu_si512(table + 192)};
  for (int64_t i = 0; i < count; i += 64) {
    const __mmask64 wanted = _bzhi_u64(~0ULL, std::min<int64_t>(count - i, 64));
    const __m512i x = _mm512_maskz_loadu_epi8(wanted, source + i);
    const __m512i low = _mm512_permutex2var_epi8(quarters[0], x, quarters[1]);
    const __m512i high = _mm512_permutex2var_epi8(quarters[2], x, quarters[3]);
    _mm512_mask_storeu_epi8(target + i, wanted, _mm512_mask_blend_epi8(_mm512_movepi8_mask(x), low, high));
  }
}
// NOLINTEND(portability-simd-intrinsics)
#endif

auto look_up_for([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa >= Isa::kAvx512Vnni && __builtin_cpu_supports("avx512vbmi")) return look_up_in_vectors;
#endif
  return look_up;
}

// By the bits of the first input, and then those of the second.
std::vector<uint8_t> table_of(Isa isa, const Step& step) {
  std::vector<DType> types;
  for (const Operand& input : step.inputs) types.push_back(input.dtype);
  const Program program(isa, step.op.as<Pointwise>()->expr, types, step.outputs[0].dtype);
  const Memory scratch = allocate_host(program.scratch_bytes());
  std::array<uint8_t, kValues> values = {};
  std::iota(values.begin(), values.end(), 0);
  auto* all = reinterpret_cast<std::byte*>(values.data());
  std::vector<uint8_t> table(types.size() == 1 ? kValues : kValues * kValues);
  for (int64_t row = 0; row < std::ssize(table) / kValues; ++row) {
    const std::array<Block, 2> inputs = {Block{all}, Block{all + row, 0, 0}};
    program.run(inputs, {reinterpret_cast<std::byte*>(&table[row * kValues])}, 1, kValues, scratch.get());
  }
  return table;
}

class TableKernel final : public TaskKernel {
 public:
  TableKernel(const Machine& machine, const Step& step)
      : TaskKernel(machine),
        blocks_(loop_of(step), 8 * Program::kBlock),
        table_(table_of(machine.isa, step)),
        look_up_(look_up_for(machine.isa)) {
    set_tasks(blocks_.count(), step.outputs[0].layout.count() / 2);
  }

 private:
  void run_task(const Launch& launch, int64_t task, std::byte* /*scratch*/) const override {
    const Blocks::Position at = blocks_.position(task);
    const Block to = blocks_.block(at, 0, launch.outputs[0], 1);
    const Block first = blocks_.block(at, 1, launch.inputs[0], 1);
    const bool is_pair = launch.inputs.size() > 1;
    constexpr std::byte kZero = {};
    const Block second =
        is_pair ? blocks_.block(at, 2, launch.inputs[1], 1) : Block{const_cast<std::byte*>(&kZero), 0, 0};
    const uint8_t* table = table_.data();
    for (int64_t row = 0, columns = at.columns; row < at.rows; ++row) {
      const auto row_of = [&](const Block& block) {
        return reinterpret_cast<uint8_t*>(block.data) + row * block.row_stride;
      };
      const uint8_t* x = row_of(first);
      const uint8_t* y = row_of(second);
      uint8_t* target = row_of(to);
      if (!is_pair && first.column_stride == 1 && to.column_stride == 1) {
        look_up_(table, x, target, columns);
        continue;
      }
      for (int64_t c = 0; c < columns; ++c)
        target[c * to.column_stride] = table[y[c * second.column_stride] * kValues + x[c * first.column_stride]];
    }
  }

  Blocks blocks_;
  std::vector<uint8_t> table_;
  decltype(&look_up) look_up_;
};

}  // namespace

std::vector<Tactic> byte_table_tactics(const Machine& machine, const Step& step) {
  const auto holds_bytes = [](const Operand& operand) { return is_byte(operand.dtype); };
  const int64_t entries = step.inputs.size() == 1 ? kValues : kValues * kValues;
  if (step.inputs.empty() || step.inputs.size() > 2 || !std::ranges::all_of(step.inputs, holds_bytes) ||
      !holds_bytes(step.outputs[0]) || step.outputs[0].layout.count() < entries)
    return {};
  return only_tactic<TableKernel>("table", machine, step);
}

}  // namespace planish::cpu
