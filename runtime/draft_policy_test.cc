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

// In passes over one token. The policy has to find them out.
struct Machine {
  double drafting;
  double checking;
  double stalls = 0;  // The share of its timings that come out ten times too long.
};

// A guess is right with the chance that `truth` gives for its confidence and its place in the text.
Outcome simulate(Machine machine, const std::function<double(double, int)>& truth) {
  constexpr int kTokens = 4000;
  GuessCosts costs(0.1, 6);
  DraftPolicy policy;
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  std::uniform_real_distribution<double> uniform;
  const auto seconds_of = [&](double cost) {
    return cost * (uniform(random) < machine.stalls ? 0.2 : 0.02);
  };
  int64_t passes = 0;
  int64_t guesses = 0;
  int64_t tokens = 0;
  double time = 0;
  for (; tokens < kTokens; ++passes) {
    int64_t made = 0;
    int64_t right = 0;
    for (policy.start(); made < 6 && policy.wants_more(costs); ++made) {
      const double confidence = uniform(random);
      policy.add(confidence);
      costs.time_drafting(seconds_of(machine.drafting));
      if (right == made && uniform(random) < truth(confidence, tokens)) ++right;
    }
    const int64_t checked = policy.worth_checking(costs);
    const int64_t given = std::min(right, checked) + 1;
    const double pass = 1 + checked * machine.checking;
    const double checking = costs.time_pass(checked, seconds_of(pass));
    if (made > 0)
      policy.learn(given, std::min(right, given), made * costs.of_drafting() + checking);
    time += pass + made * machine.drafting;
    guesses += checked;
    tokens += given;
  }
  return {tokens / time, 1.0 * guesses / passes};
}

double as_it_says(double confidence, int /*place*/) { return confidence; }

TEST(DraftPolicy, NoDraftCostsMuch) {
  for (const double drafting : {0.02, 0.1, 0.3, 1.0, 3.0}) {
    for (const double checking : {0.02, 0.3, 1.0}) {
      for (const double chance : {0.0, 0.1, 0.3, 0.6, 1.0}) {
        EXPECT_GT(simulate({drafting, checking}, [=](double, int) { return chance; }).speed, 0.97)
            << drafting << " and " << checking << " a guess, right with a chance of " << chance;
      }
    }
  }
}

TEST(DraftPolicy, GuessesFurtherTheBetterTheDraftIs) {
  const Outcome fair = simulate({0.1, 0.07}, as_it_says);
  const Outcome perfect = simulate({0.1, 0.07}, [](double, int) { return 1; });
  EXPECT_GT(fair.speed, 1.3);
  EXPECT_LT(fair.guesses_per_pass, 3);
  EXPECT_GT(perfect.guesses_per_pass, 5.5);
}

TEST(DraftPolicy, ChecksLessWhereThatIsDear) {
  const Outcome dear = simulate({0.1, 0.3}, as_it_says);
  EXPECT_LT(dear.guesses_per_pass, 0.6 * simulate({0.1, 0.07}, as_it_says).guesses_per_pass);
  EXPECT_GT(dear.speed, 1.05);
}

TEST(DraftPolicy, IsNotPutOffByStalls) {
  EXPECT_GT(simulate({0.1, 0.07, 0.1}, as_it_says).speed, 1.25);
}

TEST(GuessCosts, AStallInTheDraftIsBoundedAndThenForgotten) {
  GuessCosts costs(0.1, 6);
  costs.time_pass(0, 1);
  EXPECT_DOUBLE_EQ(costs.of_first_guess(1, 1000), 0.8);
  EXPECT_DOUBLE_EQ(costs.of_first_guess(50, 1000), 5);
  costs.time_drafting(1000);
  EXPECT_DOUBLE_EQ(costs.of_drafting(), 1);
  costs.time_drafting(0.12);
  EXPECT_DOUBLE_EQ(costs.of_drafting(), 0.12);
}

TEST(GuessCosts, ADraftThatReadsAgainIsChargedForIt) {
  GuessCosts costs(0.1, 6);
  costs.time_pass(0, 1);
  EXPECT_DOUBLE_EQ(costs.of_first_guess(1, 0.6), 0.6);
}

TEST(GuessCosts, WithoutTimingNoClockChangesThem) {
  const auto costs_after = [](double seconds) {
    GuessCosts costs(0.1, 6, false);
    std::vector<double> seen;
    for (int64_t pass = 0; pass < 200; ++pass) {
      costs.time_drafting(seconds);
      seen.insert(seen.end(), {costs.time_pass(pass % 4, seconds + pass), costs.of_drafting(),
                               costs.of_checking(3), costs.of_first_guess(9, seconds)});
      EXPECT_FALSE(costs.lacks_plain_pass());
    }
    return seen;
  };
  EXPECT_EQ(costs_after(0.001), costs_after(50));
}

TEST(DraftPolicy, ReturnsToADraftThatHasBecomeRight) {
  // Ideally 2,000 tokens take 2,000 passes, and the rest 577.
  EXPECT_GT(simulate({0.1, 0.07}, [](double, int place) { return place < 2000 ? 0 : 1; }).speed,
            1.45);
}

}  // namespace
}  // namespace ingot::runtime
