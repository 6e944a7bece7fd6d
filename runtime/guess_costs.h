#pragma once

#include <cstdint>
#include <vector>

namespace ingot::runtime {

// What guessing costs, in passes of the model over one token. That differs fivefold between
// machines, so each figure is assumed only until it has been timed.
class GuessCosts {
 public:
  // Unless `is_timed`, all seconds are ignored, and the same calls give the same costs in any run.
  GuessCosts(double assumed_draft_cost, int64_t most_guesses, bool is_timed = true);

  // One of the draft's passes.
  double of_drafting() const { return drafting_; }
  // What that many guesses add to a pass of the model.
  double of_checking(int64_t guesses) const;
  // A round's first guess, before which the draft read that many tokens.
  double of_first_guess(int64_t tokens, double seconds) const;
  // Whether the next pass should have no guesses, so that it can be timed.
  bool lacks_plain_pass() const { return passes_until_plain_ <= 0; }

  void time_drafting(double seconds);
  // Returns what the guesses added to this one.
  double time_pass(int64_t guesses, double seconds);

 private:
  // 0 until a pass without guesses has been timed.
  double in_passes(double seconds) const { return plain_ == 0 ? 0 : seconds / plain_; }

  bool is_timed_;
  double drafting_;
  bool has_timed_drafting_ = false;
  bool has_passed_ = false;
  double plain_ = 0;  // In seconds.
  int64_t passes_until_plain_ = 1;
  std::vector<double> passes_;  // By their number of guesses, or 0 if none was timed.
};

}  // namespace ingot::runtime
