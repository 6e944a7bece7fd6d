#include "ptq/knapsack.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot::ptq {

Knapsack::Knapsack(std::vector<Item> items) : items_(std::move(items)) {
  constexpr int64_t kUnits = 65536;
  for (const Item& item : items_) {
    const auto [smallest, largest] = std::ranges::minmax(item, {}, &Option::bytes);
    smallest_.push_back(smallest.bytes);
    least_ += smallest.bytes;
    most_ += largest.bytes;
  }
  unit_ = std::max<int64_t>(ceil_div(most_ - least_, kUnits), 1);
  const int64_t capacities = (most_ - least_) / unit_ + std::ssize(items_) + 1;
  std::vector<double> earlier(capacities);
  for (size_t i = 0; i < items_.size(); ++i) {
    std::vector<double> costs(capacities, INFINITY);
    std::vector<uint8_t>& taken = taken_.emplace_back(capacities);
    for (int option = 0; option < std::ssize(items_[i]); ++option) {
      const double cost = items_[i][option].cost;
      if (!std::isfinite(cost)) fail(ErrorCode::kNumeric, "a grid's cost is {}", cost);
      const int64_t own = units_of(i, option);
      for (int64_t units = own; units < capacities; ++units) {
        if (earlier[units - own] + cost >= costs[units]) continue;
        costs[units] = earlier[units - own] + cost;
        taken[units] = option;
      }
    }
    earlier = std::move(costs);
  }
}

int64_t Knapsack::units_of(size_t item, int option) const {
  return ceil_div(items_[item][option].bytes - smallest_[item], unit_);
}

Knapsack::Choice Knapsack::best_within(int64_t capacity) const {
  Choice choice = {std::vector<int>(items_.size())};
  if (items_.empty()) return choice;
  int64_t units = capacity >= most_ ? std::ssize(taken_.front()) - 1
                                    : std::max<int64_t>(capacity - least_, 0) / unit_;
  for (size_t i = items_.size(); i-- > 0;) {
    const int option = choice.options[i] = taken_[i][units];
    units -= units_of(i, option);
    choice.bytes += items_[i][option].bytes;
    choice.cost += items_[i][option].cost;
  }
  return choice;
}

}  // namespace ingot::ptq
