#include "ptq/evaluate.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/cpu/training_backend.h"

namespace ingot::ptq {
namespace {

using namespace ingot::testing;

// Gives token 0 the probability `first` and token 1 the rest, whatever came before.
Predictor coin(float first) {
  return [=](std::span<const int32_t> window, int64_t first_row) {
    Tensor logits = nan_tensor({std::ssize(window) - first_row, 2});
    for (int64_t i = 0; i < logits.size(); ++i)
      logits.data()[i] = std::log(i % 2 == 0 ? first : 1 - first);
    return logits;
  };
}

TEST(Evaluate, MatchesASumByHand) {
  // The windows 0 0 1 and 1 0 0 give the targets 0 1 0 0. The last token is alone, and unscored.
  const Scores scores = evaluate(std::array{coin(0.8f), coin(0.4f)}, coin(0.6f),
                                 {{0, 0, 1, 1, 0, 0, 1}}, 3, *cpu::make_training_backend());
  const Score& score = scores.models[0];
  EXPECT_EQ(score.predictions, 4);
  EXPECT_NEAR(score.perplexity, std::pow(0.8 * 0.8 * 0.8 * 0.2, -0.25), 1e-5);
  EXPECT_NEAR(score.kl.value_or(NAN), 0.6 * std::log(0.6 / 0.8) + 0.4 * std::log(0.4 / 0.2), 1e-6);
  EXPECT_EQ(score.top1_agreement, 1);
  EXPECT_EQ(scores.models[1].top1_agreement, 0);
  EXPECT_NEAR(scores.reference.value_or(Score()).perplexity, std::pow(0.6 * 0.6 * 0.6 * 0.4, -0.25),
              1e-5);
}

TEST(Evaluate, ScoresOnlyWhatAPassageMarks) {
  // Expects each token to be the one before it, so a row that is out of place shows.
  const Predictor echo = [](std::span<const int32_t> window, int64_t first_row) {
    Tensor logits = nan_tensor({std::ssize(window) - first_row, 2});
    for (int64_t i = 0; i < logits.size(); ++i)
      logits.data()[i] = std::log(window[first_row + i / 2] == i % 2 ? 0.9f : 0.1f);
    return logits;
  };
  Passage passage = {{0, 1, 0, 0, 1, 1, 0, 1},
                     {false, false, false, true, false, true, true, false}};
  const Score score =
      evaluate({&echo, 1}, {}, {1, [&](int64_t) { return passage; }}, *cpu::make_training_backend())
          .models[0];
  EXPECT_EQ(score.predictions, 3);
  EXPECT_NEAR(score.perplexity, std::pow(0.9 * 0.9 * 0.1, -1.0 / 3), 1e-5);
}

TEST(Evaluate, ANaNIsAnError) {
  EXPECT_THAT(
      [] { evaluate(std::array{coin(NAN)}, {}, {{0, 1}}, 2, *cpu::make_training_backend()); },
      FailsWith(ErrorCode::kNumeric, "not finite"));
}

}  // namespace
}  // namespace ingot::ptq
