#include "qat/stream_weights.h"

#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/cpu/training_backend.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;
using ::testing::ElementsAre;
using ::testing::FloatNear;

TEST(StreamWeights, EarlyTokensCountForMoreAndHugeOnesForLess) {
  const Tensor stream = tensor_of<float>({1, 1, 1, 1, 10, 0}, {6, 1});
  const std::vector<float> weights =
      token_weights(*cpu::make_training_backend(), stream, std::vector<int64_t>{3, 3});
  EXPECT_GT(weights[0], weights[1]);
  EXPECT_GT(weights[1], weights[2]);
  EXPECT_EQ(weights[3], weights[0]);
  EXPECT_FLOAT_EQ(weights[4], weights[1] / 100);
  EXPECT_EQ(weights[5], weights[2]);
}

TEST(StreamWeights, OneHugeErrorDoesNotOutweighTheOthers) {
  std::vector<float> weights(5, 1);
  Tensor squares = Tensor::zeros(DType::kF32, {1, 2});
  weigh_errors(*cpu::make_training_backend(),
               tensor_of<float>({1, 0, 1, 0, 1, 0, 1, 0, 0, 400}, {5, 2}),
               Tensor::zeros(DType::kF32, {5, 2}), weights, squares);
  EXPECT_THAT(weights, ElementsAre(1, 1, 1, 1, FloatNear(1e-4f, 1e-9f)));
  EXPECT_TRUE(Near(squares, tensor_of<float>({4, 16}, {1, 2}), 1e-4));
}

TEST(StreamWeights, ALoudChannelsErrorsCountForLess) {
  const Tensor factors = channel_factors(tensor_of<float>({2, 2, 200}, {1, 3}));
  EXPECT_TRUE(Near(factors, tensor_of<float>({1, 1, 0.1f}, {3}), 0.05));
  EXPECT_TRUE(Identical(channel_factors(Tensor::zeros(DType::kF32, {1, 2})),
                        tensor_of<float>({1, 1}, {2})));
}

TEST(StreamWeights, RefuseWhatIsNotFinite) {
  const auto weigh = [] {
    token_weights(*cpu::make_training_backend(), nan_tensor({2, 2}), std::vector<int64_t>{2});
  };
  EXPECT_THAT(weigh, FailsWith(ErrorCode::kNumeric, "NaN"));
}

}  // namespace
}  // namespace ingot::qat
