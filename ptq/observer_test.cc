#include "ptq/observer.h"
#include "core/autograd/reference_training_backend.h"
#include "core/reference_backend.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "ptq/calibration_data.h"
#include "ptq/statistics.pb.h"

namespace ingot::ptq {
namespace {

using namespace ingot::testing;

using Kind = RangeRule::Kind;
constexpr auto kInt8 = NumberFormat::kInt8;

std::string state_of(const Observer& observer) {
  Observations saved;
  observer.save(saved);
  return saved.SerializeAsString();
}

TEST(Observer, MinMaxAndMovingAverage) {
  ReferenceTrainingBackend backend(std::make_shared<ReferenceBackend>(1));
  Observer observer(2, false);
  observer.observe(tensor_of<float>({1, -10, -2, 3}, {2, 2}), backend);
  observer.observe(tensor_of<float>({12, 0}, {1, 2}), backend);
  EXPECT_EQ(observer.range({}, kInt8), 12);
  EXPECT_THAT(observer.channel_ranges({}, kInt8), ::testing::ElementsAre(12, 10));
  EXPECT_FLOAT_EQ(observer.range({Kind::kMovingAverage}, kInt8), 10.2f);
  EXPECT_THAT(observer.channel_ranges({Kind::kMovingAverage}, kInt8), ::testing::ElementsAre(3, 9));
  EXPECT_FLOAT_EQ(observer.mean_magnitudes()[0], 5);
}

TEST(Observer, HistogramRulesFollowANormalDistribution) {
  ReferenceTrainingBackend backend(std::make_shared<ReferenceBackend>(3));
  Tensor values = random_tensor({200000, 2}, 1);
  for (int64_t row = 0; row < values.rows(); ++row) values.row(row)[1] *= 100;
  values.data()[0] = 8;
  Observer observer(2, true);
  observer.observe(values, backend);
  const std::vector<float> percentiles = observer.channel_ranges({Kind::kPercentile, 99}, kInt8);
  EXPECT_NEAR(percentiles[0], 2.576, 0.08);
  EXPECT_NEAR(percentiles[1], 257.6, 8);
  EXPECT_NEAR(observer.range({Kind::kPercentile, 99}, kInt8), 232.6, 8);
  // The best range for a uniform quantizer of 256 levels is 3.9 deviations.
  EXPECT_NEAR(observer.channel_ranges({Kind::kLeastError}, kInt8)[1], 390, 50);
  EXPECT_LT(observer.channel_ranges({Kind::kLeastError}, kInt8)[0], 7);
}

TEST(Observer, MergingIsSeeingBoth) {
  ReferenceTrainingBackend backend(std::make_shared<ReferenceBackend>(2));
  Observer both(5, true);
  std::vector<Observer> parts(2, both);
  for (int i = 0; i < 2; ++i) {
    both.observe(random_tensor({300, 5}, i), backend);
    parts[i].observe(random_tensor({300, 5}, i), backend);
  }
  Observations saved;
  parts[1].save(saved);
  parts[0].merge(Observer(saved));
  for (const Kind kind : {Kind::kMinMax, Kind::kPercentile, Kind::kLeastError}) {
    EXPECT_EQ(parts[0].range({kind, 90}, kInt8), both.range({kind, 90}, kInt8));
    EXPECT_EQ(parts[0].channel_ranges({kind, 90}, kInt8), both.channel_ranges({kind, 90}, kInt8));
  }
}

TEST(Observer, PaddingAndNaNsNeverCount) {
  ReferenceTrainingBackend backend(std::make_shared<ReferenceBackend>(1));
  Observer plain(1, false);
  Observer padded(1, false);
  padded.observe(tensor_of<float>({1e4}, {1, 1}), backend, {{0}});
  EXPECT_THAT([&] { padded.range({}, kInt8); },
              FailsWith(ErrorCode::kInvalidArgument, "no tokens"));
  EXPECT_THAT([&] { padded.observe(tensor_of<float>({9, NAN}, {2, 1}), backend); },
              FailsWith(ErrorCode::kNumeric, "NaN"));
  plain.observe(tensor_of<float>({1, 2}, {2, 1}), backend);
  padded.observe(tensor_of<float>({1e4, 1, 2, NAN}, {4, 1}), backend, {{0, 1, 1, 0}});
  EXPECT_EQ(state_of(padded), state_of(plain));
}

TEST(CalibrationData, WindowsAreSpreadAndNeverOverlap) {
  const std::vector<int32_t> tokens = {0, 1, 2, 3, 4, 5, 6, 7, 8};
  EXPECT_EQ(cut_windows(tokens, 2, 2), (Windows{{0, 1}, {4, 5}}));
  EXPECT_EQ(cut_windows(tokens, 9, 4), (Windows{{0, 1, 2, 3}, {4, 5, 6, 7}, {8}}));
}

}  // namespace
}  // namespace ingot::ptq
