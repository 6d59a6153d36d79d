#include "ir/layout.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace planish {
namespace {

std::vector<int64_t> positions(const Layout& layout) {
  std::vector<int64_t> found;
  Shape index(layout.rank(), 0);
  do {
    found.push_back(std::inner_product(index.begin(), index.end(), layout.strides.begin(), layout.offset));
  } while (next_index(index, layout.shape));
  return found;
}

// `count` elements in some shape, transposed, and perhaps sliced.
Layout random_view(std::mt19937& bits, int64_t count, bool whole) {
  Shape shape(1 + bits() % 4, 1);
  for (int64_t prime = 2; count > 1; ++prime)
    for (; count % prime == 0; count /= prime) shape[bits() % shape.size()] *= prime;
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), bits);
  Layout layout = Layout::dense(shape).permuted(order);
  const int64_t extent = layout.shape[0];
  if (whole) return layout;
  return bits() % 2 == 0 ? layout.sliced(0, extent - 1, (extent + 1) / 2, -2)
                         : layout.sliced(0, extent / 3, (extent + 1) / 2);
}

TEST(Layout, ComposingPicksTheSameElements) {
  std::mt19937 bits(1);
  int composed = 0;
  int only_in_loop = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const Layout base = random_view(bits, 72, trial % 2 == 0);
    const Layout view = random_view(bits, base.count(), trial % 3 == 0);
    std::vector<int64_t> expected = positions(view);
    const std::vector<int64_t> stored = positions(base);
    for (int64_t& position : expected) position = stored[position];

    const std::optional<Layout> both = compose(view, base);
    if (both) {
      ASSERT_EQ(positions(*both), expected);
      ++composed;
    }
    if (Loop loop = {Layout::dense(view.shape), view}; compose_in_loop(loop, 1, base)) {
      ASSERT_EQ(positions(loop[1]), expected);
      ASSERT_TRUE(loop[0].is_dense());
      only_in_loop += both ? 0 : 1;
    }
  }
  EXPECT_GT(composed, 1000);
  EXPECT_GT(only_in_loop, 100);
}

TEST(Layout, AnInverseUndoesItsView) {
  const Shape source = {2, 3, 4};
  const Layout view = Layout::dense({2, 3, 2, 2}).permuted(std::array{1, 2, 3, 0});
  EXPECT_EQ(inverse(view, source), (Layout{source, {1, 8, 2}}));
  EXPECT_FALSE(inverse(Layout::dense(source).sliced(1, 0, 2), source));
  EXPECT_FALSE(inverse(Layout::dense({1, 12}).broadcast_to({2, 12}), source));
}

TEST(Layout, RecognisesChannelsLast) {
  const Layout pixels = Layout::channels_last({2, 5, 3, 4}, 8);
  EXPECT_EQ(pixels.pixel_pitch(), 8);
  EXPECT_EQ(pixels.sliced(1, 1, 2).pixel_pitch(), 8);
  EXPECT_FALSE(pixels.sliced(3, 0, 3).pixel_pitch());
  EXPECT_FALSE(Layout::dense({2, 5, 3, 4}).pixel_pitch());
  EXPECT_EQ(pixels.end(), 23 * 8 + 5);
}

}  // namespace
}  // namespace planish
