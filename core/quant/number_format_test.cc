// Holds every number format to the contract of formats/traits.h.

#include <algorithm>

#include "core/quant/grids.h"
#include "core/quant/scheme_json.h"
#include "core/tensor_testing.h"
#include "core/testing.h"

namespace ingot {
namespace {

using namespace ingot::testing;

class Formats : public ::testing::TestWithParam<NumberFormat> {
 protected:
  Formats() {
    const int first = facts_.is_integer ? lowest_code(GetParam()) : 0;
    for (int code = first; code < first + (1 << facts_.bits); ++code) {
      if (std::isnan(value_of(GetParam(), static_cast<int8_t>(code)))) continue;
      codes_.push_back(static_cast<int8_t>(code));
      values_.push_back(value_of(GetParam(), codes_.back()));
    }
  }

  FormatFacts facts_ = facts_of(GetParam());
  QuantSpec grid_ = GetParam() == NumberFormat::kE2m1 ? grids::kMxfp4
                    : facts_.is_integer || facts_.lowest == -facts_.largest
                        ? grids::symmetric(GetParam(), 32)
                        : grids::signed_blocks(GetParam());
  std::vector<int8_t> codes_;
  std::vector<float> values_;
};

TEST_P(Formats, StateTheirLargestValueAndTheirIntegers) {
  EXPECT_EQ(std::ranges::max(values_), facts_.largest);
  EXPECT_EQ(std::ranges::min(values_), facts_.lowest);
  for (const float value : values_) {
    const float multiple = value * static_cast<float>(facts_.integer_factor);
    EXPECT_EQ(multiple, static_cast<int8_t>(multiple));
  }
}

TEST_P(Formats, RoundToTheNearestValue) {
  for (int step = -5000; step <= 5000; ++step) {
    const float value = static_cast<float>(step) / 4096 * facts_.largest;
    const auto distance = [=](float level) { return std::abs(level - value); };
    int8_t code = 0;
    encode(grid_, {.scale = 1}, &value, 1, &code);
    ASSERT_EQ(distance(value_of(GetParam(), code)),
              distance(std::ranges::min(values_, {}, distance)))
        << value;
  }
}

TEST_P(Formats, KeepEveryCodeThroughPacking) {
  const int64_t columns = std::ssize(codes_);
  ThreadPool threads(1);
  const PackedMatrix packed =
      PackedMatrix::build(grid_, 1, columns, threads, [&](int64_t, int8_t* codes, Grid* grids) {
        std::ranges::copy(codes_, codes);
        std::fill_n(grids, grid_.groups(columns), Grid{.scale = 1});
      });
  std::vector<float> unpacked(columns, NAN);
  packed.dequantize(0, 1, unpacked.data());
  EXPECT_EQ(unpacked, values_);
}

TEST_P(Formats, AreStoredByName) {
  EXPECT_EQ(json_of(grid_)["format"], facts_.stored_name);
  EXPECT_EQ(quant_spec_from(json_of(grid_)), grid_);
}

TEST(Nf4, IsOnlyForWeights) {
  EXPECT_THAT([&] { check_activation_spec(grids::symmetric(NumberFormat::kNf4, 32)); },
              FailsWith(ErrorCode::kInvalidArgument, "nf4"));
}

INSTANTIATE_TEST_SUITE_P(All, Formats, ::testing::ValuesIn(kNumberFormats),
                         [](const auto& test) { return facts_of(test.param).name; });

}  // namespace
}  // namespace ingot
