#include "core/sampling.h"
#include "core/tensor_testing.h"
#include "core/testing.h"

namespace ingot {
namespace {

using namespace ingot::testing;

// How often each token is drawn, from probabilities of 0.1, 0.4, 0.2 and 0.3.
Tensor shares(const Sampling& sampling) {
  constexpr int kDraws = 20000;
  const std::vector<float> logits = {0, std::log(4.0f), std::log(2.0f), std::log(3.0f)};
  Random random(1);
  Tensor result = Tensor::zeros(DType::kF32, {4});
  for (int i = 0; i < kDraws; ++i)
    result.data()[choose_token(logits, sampling, random.uniform())] += 1.0f / kDraws;
  return result;
}

TEST(ChooseToken, DrawsInProportion) {
  const auto expect = [](const Sampling& sampling, const std::vector<float>& expected) {
    EXPECT_TRUE(Near(shares(sampling), tensor_of(expected, {4}), 0.012));
  };
  expect({}, {0, 1, 0, 0});
  expect({.temperature = 1}, {0.1, 0.4, 0.2, 0.3});
  expect({.temperature = 0.5}, {1 / 30., 16 / 30., 4 / 30., 9 / 30.});
  expect({.temperature = 1, .top_k = 2}, {0, 4 / 7., 0, 3 / 7.});
  expect({.temperature = 1, .top_p = 0.75}, {0, 4 / 9., 2 / 9., 3 / 9.});
  expect({.temperature = 1, .top_k = 3, .top_p = 0.75}, {0, 4 / 7., 0, 3 / 7.});
  expect({.temperature = 1, .top_p = 1e-9}, {0, 1, 0, 0});
  expect({.temperature = 1, .min_p = 0.45}, {0, 4 / 9., 2 / 9., 3 / 9.});
  expect({.temperature = 0.5, .min_p = 0.45}, {0, 16 / 25., 0, 9 / 25.});
  expect({.temperature = 1, .min_p = 1}, {0, 1, 0, 0});
  expect({.temperature = 1e-30}, {0, 1, 0, 0});
  // As transformers' warpers leave them.
  expect({.temperature = 1, .typical_p = 0.25}, {0, 0, 0, 1});
  expect({.temperature = 1, .typical_p = 0.45}, {0, 0, 0.4, 0.6});
  expect({.temperature = 1, .typical_p = 0.6}, {0, 4 / 9., 2 / 9., 3 / 9.});
  expect({.temperature = 1, .epsilon_cutoff = 0.15}, {0, 4 / 9., 2 / 9., 3 / 9.});
  expect({.temperature = 1, .epsilon_cutoff = 0.9}, {0, 1, 0, 0});
  expect({.temperature = 1, .eta_cutoff = 0.15}, {0, 4 / 9., 2 / 9., 3 / 9.});
  expect({.temperature = 1, .eta_cutoff = 0.6}, {0, 4 / 7., 0, 3 / 7.});
  expect({.temperature = 1e-30, .typical_p = 0.5, .eta_cutoff = 0.1}, {0, 1, 0, 0});
}

TEST(ChooseToken, FindsTheLikeliestAmongManyAndTheFirstOfEquals) {
  Tensor logits = random_tensor({1001}, 1);
  for (float& logit : logits.values()) logit -= 20;
  logits.data()[3] = -INFINITY;
  for (const int token : {1000, 700, 33, 34}) logits.data()[token] = -2;
  EXPECT_EQ(choose_token(logits.values(), {}, 0), 33);
  std::vector<int32_t> drawn;
  for (const double draw : {0.1, 0.5, 0.999})
    drawn.push_back(choose_token(logits.values(), {100, 3}, draw));
  EXPECT_THAT(drawn, ::testing::ElementsAre(33, 34, 700));
  logits.data()[500] = -NAN;
  EXPECT_THAT([&] { choose_token(logits.values(), {}, 0); },
              FailsWith(ErrorCode::kNumeric, "not finite"));
}

TEST(PenalizeRepeats, LowersEachEarlierTokenOnce) {
  std::vector<float> logits = {4, -4, 4, 0};
  penalize_repeats({{0, 1, 0, 3, 1}}, 2, logits);
  EXPECT_THAT(logits, ::testing::ElementsAre(2, -8, 4, 0));
}

TEST(ChooseToken, RefusesWhatIsNotANumber) {
  EXPECT_THAT([] { choose_token({{1.0f, NAN}}, {}, 0); },
              FailsWith(ErrorCode::kNumeric, "not finite"));
  EXPECT_THAT([] { Sampling{.temperature = NAN}.check(); },
              FailsWith(ErrorCode::kInvalidArgument, "temperature"));
  EXPECT_THAT([] { Sampling{.top_p = 0}.check(); },
              FailsWith(ErrorCode::kInvalidArgument, "top_p"));
}

}  // namespace
}  // namespace ingot
