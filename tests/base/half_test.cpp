#include "base/half.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/dtype.h"

namespace planish {
namespace {

float half_value(uint16_t bits) {
  Half half;
  half.bits = bits;
  return static_cast<float>(half);
}

TEST(Half, HasTheStandardEncoding) {
  EXPECT_EQ(half_value(0x3c00), 1.0F);
  EXPECT_EQ(half_value(0xc100), -2.5F);
  EXPECT_EQ(half_value(0x7bff), 65504.0F);
  EXPECT_EQ(half_value(0x0001), 0x1p-24F);
  EXPECT_EQ(half_value(0xfc00), -INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half(NAN))));
}

TEST(Half, RoundsEveryMidpointToEven) {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float low = half_value(bits);
    const float middle = (low + half_value(bits + 1)) / 2;
    ASSERT_EQ(Half(low).bits, bits);
    ASSERT_EQ(Half(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(Half(middle).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(Half(65519.0F).bits, 0x7bff);
  EXPECT_EQ(Half(65520.0F).bits, 0x7c00);
}

TEST(BFloat16, RoundsToEvenAndKeepsNan) {
  EXPECT_EQ(static_cast<float>(BFloat16(1.0F + 0x1p-8F)), 1.0F);
  EXPECT_EQ(static_cast<float>(BFloat16(1.0F + 0x3p-8F)), 1.0F + 0x1p-6F);
  EXPECT_TRUE(std::isnan(static_cast<float>(BFloat16(std::bit_cast<float>(0x7f800001)))));
}

TEST(Convert, IsDefinedForEveryFloat) {
  EXPECT_EQ(convert<int32_t>(-2.9F), -2);
  EXPECT_EQ(convert<int64_t>(NAN), 0);
  EXPECT_EQ(convert<int64_t>(1e30F), std::numeric_limits<int64_t>::max());
  EXPECT_EQ(convert<uint8_t>(257.0), 1);
  EXPECT_TRUE(convert<bool>(0.5F));
}

}  // namespace
}  // namespace planish
