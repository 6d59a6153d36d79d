#include "cuda/overlap.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <set>

#include "ir/ops/pointwise.h"
#include "support/steps.h"

namespace planish::testing {
namespace {

std::byte memory[1 << 16];  // Only its addresses are used.

std::byte* start_of(const Operand& operand) { return memory + operand.layout.offset * size_of(operand.dtype); }

bool may_overlap(const Operand& a, const Operand& b) {
  return cuda::may_overlap({a, start_of(a), true}, {b, start_of(b), true});
}

std::set<int64_t> bytes_of(const Operand& operand) {
  std::set<int64_t> bytes;
  Shape index(operand.layout.rank(), 0);
  do {
    const int64_t element =
        std::inner_product(index.begin(), index.end(), operand.layout.strides.begin(), operand.layout.offset);
    for (int64_t i = 0; i < size_of(operand.dtype); ++i) bytes.insert(element * size_of(operand.dtype) + i);
  } while (next_index(index, operand.shape()));
  return bytes;
}

Operand columns(int64_t first, int64_t count) { return stored(DType::kFloat32, {{50, count}, {85, 1}, first}); }

TEST(Overlap, TellsColumnsOfOneTensorApart) {
  EXPECT_FALSE(may_overlap(columns(0, 2), columns(2, 83)));
  EXPECT_FALSE(may_overlap(columns(4, 81), columns(85 * 3, 4)));
  EXPECT_TRUE(may_overlap(columns(0, 3), columns(2, 2)));
  EXPECT_TRUE(may_overlap(columns(0, 2), columns(4, 82)));
}

TEST(Overlap, NeverMissesASharedByte) {
  std::mt19937 bits(1);
  const auto between = [&](int64_t low, int64_t high) { return low + static_cast<int64_t>(bits() % (high - low + 1)); };
  const auto random_operand = [&] {
    const int64_t scale = between(1, 2);
    return stored(scale == 2 ? DType::kFloat16 : DType::kFloat32, {{between(1, 3), between(1, 3), between(1, 3)},
                                                                   {scale * 6 * between(-3, 3), between(-2, 6), 1},
                                                                   scale * 100 + between(0, 24)});
  };
  int apart = 0;
  for (int i = 0; i < 20000; ++i) {
    const Operand a = random_operand();
    const Operand b = random_operand();
    if (may_overlap(a, b)) continue;
    ++apart;
    const std::set<int64_t> taken = bytes_of(a);
    for (const int64_t byte : bytes_of(b))
      ASSERT_FALSE(taken.contains(byte)) << to_string(a.layout) << to_string(b.layout);
  }
  EXPECT_GT(apart, 1000);
}

TEST(Overlap, AKernelWaitsForAnyThatMayStillRun) {
  cuda::RunningKernels running;
  const auto copy = [&](int64_t from, int64_t to, bool release_early = false) {
    const Step step = make_step(Pointwise{Expr::identity(DType::kFloat32)}, {columns(from, 1)}, {columns(to, 1)});
    const std::array input = {start_of(step.inputs[0])};
    const std::array output = {start_of(step.outputs[0])};
    return running.add(step, {input, output}, true, release_early);
  };
  EXPECT_FALSE(copy(0, 1));  // The first.
  EXPECT_TRUE(copy(0, 2));
  EXPECT_FALSE(copy(1, 3));  // Reads what the one before last writes.
  EXPECT_TRUE(copy(2, 4));
  EXPECT_FALSE(copy(5, 2));  // Writes what the last reads.
  EXPECT_FALSE(copy(2, 6, true));
  EXPECT_FALSE(copy(2, 7));  // Released while the writer of 2 may still run.
}

}  // namespace
}  // namespace planish::testing
