#include "runtime/draft_policy.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>

namespace ingot::runtime {
namespace {

struct Outcome {
  double speed;  // Over that of plain decoding.
  double guesses_per_pass;
};

// A guess is right with the chance that `truth` gives for its confidence and its place in the text.
Outcome simulate(double draft_cost, const std::function<double(double, int)>& truth) {
  constexpr int kTokens = 4000;
  DraftPolicy policy(draft_cost);
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  std::uniform_real_distribution<double> uniform;
  int passes = 0;
  int guesses = 0;
  int tokens = 0;
  for (; tokens < kTokens; ++passes) {
    int right = 0;
    policy.start();
    for (int made = 0; made < 6 && policy.wants_more(); ++made, ++guesses) {
      const double confidence = uniform(random);
      policy.add(confidence);
      if (right == made && uniform(random) < truth(confidence, tokens)) ++right;
    }
    policy.learn(right);
    tokens += right + 1;
  }
  return {tokens / (passes + guesses * (draft_cost + 0.07)), 1.0 * guesses / passes};
}

TEST(DraftPolicy, NoDraftCostsMuch) {
  for (const double cost : {0.02, 0.1, 0.3, 1.0, 3.0}) {
    for (const double chance : {0.0, 0.1, 0.3, 0.6, 1.0}) {
      EXPECT_GT(simulate(cost, [=](double, int) { return chance; }).speed, 0.97)
          << cost << " a guess, right with a chance of " << chance;
    }
  }
}

TEST(DraftPolicy, GuessesFurtherTheBetterTheDraftIs) {
  const Outcome fair = simulate(0.1, [](double confidence, int) { return confidence; });
  const Outcome perfect = simulate(0.1, [](double, int) { return 1; });
  EXPECT_GT(fair.speed, 1.3);
  EXPECT_LT(fair.guesses_per_pass, 3);
  EXPECT_GT(perfect.guesses_per_pass, 5.5);
}

TEST(DraftPolicy, ReturnsToADraftThatHasBecomeRight) {
  // Ideally 2,000 tokens take 2,000 passes, and the rest 577.
  EXPECT_GT(simulate(0.1, [](double, int place) { return place < 2000 ? 0 : 1; }).speed, 1.45);
}

}  // namespace
}  // namespace ingot::runtime
