#include "ptq/knapsack.h"

#include <algorithm>
#include <cmath>

#include "core/random.h"
#include "core/testing.h"

namespace ingot::ptq {
namespace {

double least_cost(std::span<const Knapsack::Item> items, int64_t capacity) {
  if (capacity < 0) return INFINITY;
  if (items.empty()) return 0;
  double least = INFINITY;
  for (const auto& [bytes, cost] : items.front())
    least = std::min(least, cost + least_cost(items.subspan(1), capacity - bytes));
  return least;
}

std::vector<Knapsack::Item> random_items(int64_t most_bytes) {
  Random random(1);
  std::vector<Knapsack::Item> items(5, Knapsack::Item(4));
  for (Knapsack::Item& item : items) {
    for (Knapsack::Option& option : item) option = {1 + random.below(most_bytes), random.uniform()};
  }
  return items;
}

TEST(Knapsack, FindsWhatTryingEveryChoiceDoes) {
  const std::vector<Knapsack::Item> items = random_items(100);
  const Knapsack knapsack(items);
  for (int64_t capacity = knapsack.least_bytes(); capacity < knapsack.most_bytes() + 3;
       ++capacity) {
    const Knapsack::Choice choice = knapsack.best_within(capacity);
    EXPECT_LE(choice.bytes, capacity);
    EXPECT_NEAR(choice.cost, least_cost(items, capacity), 1e-12);
  }
  EXPECT_EQ(knapsack.best_within(0).bytes, knapsack.least_bytes());
}

TEST(Knapsack, RoundingLargeSizesNeverPassesTheCapacity) {
  const std::vector<Knapsack::Item> items = random_items(int64_t{1} << 40);
  const Knapsack knapsack(items);
  const int64_t range = knapsack.most_bytes() - knapsack.least_bytes();
  for (int step = 1; step <= 100; ++step) {
    const int64_t capacity = knapsack.least_bytes() + range / 100 * step;
    const Knapsack::Choice choice = knapsack.best_within(capacity);
    EXPECT_LE(choice.bytes, capacity);
    EXPECT_LE(choice.cost, least_cost(items, capacity - range / 10000) + 1e-12);
  }
}

TEST(Knapsack, RefusesACostThatIsNaN) {
  EXPECT_THAT([] { Knapsack({{{1, NAN}}}); }, testing::FailsWith(ErrorCode::kNumeric, "nan"));
}

}  // namespace
}  // namespace ingot::ptq
