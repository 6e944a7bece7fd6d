#include "core/small_floats.h"
#include "core/io/safetensors.h"
#include "core/tensor_testing.h"
#include "core/testing.h"

namespace ingot {
namespace {

using namespace ingot::testing;

// Each code, each tie between neighbours and the floats on either side of it, with both signs.
template <class Small>
void expect_exact_rounding(const std::vector<float>& values, int sign_bit) {
  for (const int sign : {0, sign_bit}) {
    const auto code_of = [&](float size) { return Small(sign == 0 ? size : -size).bits ^ sign; };
    const int last = static_cast<int>(values.size()) - 1;
    for (int code = 0; code <= last; ++code) {
      EXPECT_EQ(static_cast<float>(Small::from_bits(code | sign)),
                sign == 0 ? values[code] : -values[code]);
      EXPECT_EQ(code_of(values[code]), code);
      if (code == last) continue;
      const float tie = (values[code] + values[code + 1]) / 2;
      EXPECT_EQ(code_of(tie), code + code % 2);
      EXPECT_EQ(code_of(std::nextafter(tie, 0.0f)), code);
      EXPECT_EQ(code_of(std::nextafter(tie, INFINITY)), code + 1);
    }
    for (const float beyond : {values.back() * 1.04f, 1000.0f, 3e38f, INFINITY})
      EXPECT_EQ(code_of(beyond), last);
    EXPECT_EQ(code_of(1e-40f), 0);
  }
}

TEST(SmallFloats, E4m3HasPyTorchsValues) {
  const Tensor values =
      read_safetensors("testdata/schemes/golden.safetensors").tensors.at("torch.e4m3.values");
  expect_exact_rounding<E4m3>({values.data(), values.data() + 127}, 0x80);
  EXPECT_TRUE(std::isnan(static_cast<float>(E4m3::from_bits(0x7F))));
  EXPECT_TRUE(std::isnan(static_cast<float>(E4m3::from_bits(0xFF))));
}

TEST(SmallFloats, E2m1HasTheStandardsValues) {
  expect_exact_rounding<E2m1>({0, 0.5, 1, 1.5, 2, 3, 4, 6}, 8);
}

}  // namespace
}  // namespace ingot
