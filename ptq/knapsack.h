#pragma once

// Picks one option for each item, for the least cost within a number of bytes.

#include <cstdint>
#include <vector>

namespace ingot::ptq {

class Knapsack {
 public:
  struct Option {
    int64_t bytes;
    double cost;
  };
  using Item = std::vector<Option>;  // From 1 to 255 of them.

  // It solves for every capacity at once. Bytes are rounded up to a 65,536th of the range between
  // the least and the most, so a choice can fall short of a capacity by that much for each item.
  explicit Knapsack(std::vector<Item> items);

  int64_t least_bytes() const { return least_; }
  int64_t most_bytes() const { return most_; }

  struct Choice {
    std::vector<int> options;  // For each item.
    int64_t bytes = 0;
    double cost = 0;
  };
  // A capacity under the least gets the smallest options.
  Choice best_within(int64_t capacity) const;

 private:
  int64_t units_of(size_t item, int option) const;

  std::vector<Item> items_;
  std::vector<int64_t> smallest_;  // Each item's least bytes.
  int64_t least_ = 0;
  int64_t most_ = 0;
  int64_t unit_ = 1;
  // [item, units]: its option in the best choice for it and the earlier items.
  std::vector<std::vector<uint8_t>> taken_;
};

}  // namespace ingot::ptq
