#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "runtime/guess_costs.h"

namespace ingot::runtime {

// Decides how many tokens a draft model guesses before each pass. It counts time in passes of the
// model over one token.
//
// A round of guesses goes on while the next is likely to save more than it costs. It starts only
// while the earlier rounds have paid for themselves, give or take a small allowance.
class DraftPolicy {
 public:
  DraftPolicy();

  // Starts a round, which may stay empty. Call it once for each pass that lookup leaves to it.
  void start();
  bool wants_more(const GuessCosts& costs) const;
  // The draft gave its guess this probability.
  void add(double confidence);
  // How many of the round's guesses are likely enough for the model to check.
  int64_t worth_checking(const GuessCosts& costs) const;
  // The pass gave that many tokens, of which the first `right` had been guessed. The round took
  // `cost` more than a pass without guesses.
  void learn(int64_t tokens, int64_t right, double cost);

 private:
  // The share of some guesses that were right. Recent ones weigh more.
  struct Record {
    double right;
    double made;

    double share() const { return right / made; }
    void add(bool is_right);
  };
  struct Guess {
    int level;
    double chance;  // That it is right, and all before it.
  };
  static constexpr int kLevels = 5;  // Of confidence.

  double credit_;
  bool has_learned_ = false;
  Record of_all_;
  std::array<Record, kLevels> of_level_;
  std::vector<Guess> round_;
};

}  // namespace ingot::runtime
