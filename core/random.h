#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <random>
#include <utility>

namespace ingot {

// Seeded random numbers. The standard fixes its engines but not its distributions, so these are
// spelled out: a seed means the same with every standard library.
class Random {
 public:
  // Each `stream` of a seed is a sequence of its own.
  explicit Random(uint64_t seed, uint64_t stream = 0) {
    std::seed_seq words{seed, seed >> 32, stream, stream >> 32};
    engine_.seed(words);
  }

  uint64_t bits() { return engine_(); }
  // In [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  // In [0, bound).
  int64_t below(int64_t bound) { return static_cast<int64_t>(bits() % bound); }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }
  // Unlike std::shuffle, it gives the same order with every standard library.
  template <class List>
  void shuffle(List& list) {
    for (int64_t i = std::ssize(list) - 1; i > 0; --i) std::swap(list[i], list[below(i + 1)]);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace ingot
