#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace ingot::runtime {

// Decides how many tokens a draft model guesses before each pass. It counts time in passes of the
// model over one token, and reads no clock, so a run repeats exactly.
//
// A round of guesses goes on while the next is likely to save more than it costs. It starts only
// while the earlier rounds have paid for themselves, give or take a small allowance.
class DraftPolicy {
 public:
  // `draft_cost` is the time of one of the draft's passes.
  explicit DraftPolicy(double draft_cost);

  // Starts a round, which may stay empty. Call it once for each pass that lookup leaves to it.
  void start();
  bool wants_more() const;
  // The draft gave its guess this probability.
  void add(double confidence);
  // The round's first `right` guesses were right, and the next, if any, was wrong.
  void learn(int64_t right);

 private:
  // The share of some guesses that were right. Recent ones weigh more.
  struct Record {
    double right;
    double made;

    double share() const { return right / made; }
    void add(bool is_right);
  };
  static constexpr int kLevels = 5;  // Of confidence.

  double guess_cost_;
  double credit_;
  Record of_all_;
  std::array<Record, kLevels> of_level_;
  std::vector<int> levels_;  // Of this round's guesses.
  double chance_ = 1;        // That all of those are right.
};

}  // namespace ingot::runtime
