#include "runtime/draft_policy.h"

#include <algorithm>

namespace ingot::runtime {
namespace {

// What one more token adds to a pass of the model.
constexpr double kCheckingCost = 0.07;
// The time of a guess could have gone to a new round, which gives about this many tokens a pass.
constexpr double kTokensPerPass = 1.6;

// What guessing may lose: at first, and then with each pass.
constexpr double kFirstCredit = 2;
constexpr double kAllowance = 0.02;
// So that old gains do not pay for a long run of losses.
constexpr double kMostCredit = 8;

// How many guesses the first assumptions count for, and what share of its weight a record keeps.
constexpr double kAssumedGuesses = 4;
constexpr double kKept = 0.98;

}  // namespace

void DraftPolicy::Record::add(bool is_right) {
  right = kKept * right + (is_right ? 1 : 0);
  made = kKept * made + 1;
}

// At first the draft is taken at its word.
DraftPolicy::DraftPolicy(double draft_cost)
    : guess_cost_(draft_cost + kCheckingCost),
      credit_(kFirstCredit),
      of_all_{0.6 * kAssumedGuesses, kAssumedGuesses} {
  for (int level = 0; level < kLevels; ++level)
    of_level_[level] = {(level + 0.5) / kLevels * kAssumedGuesses, kAssumedGuesses};
}

void DraftPolicy::start() {
  levels_.clear();
  chance_ = 1;
  credit_ = std::min(credit_ + kAllowance, kMostCredit);
}

bool DraftPolicy::wants_more() const {
  if (levels_.empty()) return credit_ > 0;
  return chance_ * of_all_.share() > guess_cost_ * kTokensPerPass;
}

void DraftPolicy::add(double confidence) {
  levels_.push_back(std::clamp(static_cast<int>(confidence * kLevels), 0, kLevels - 1));
  chance_ *= of_level_[levels_.back()].share();
  credit_ -= guess_cost_;
}

void DraftPolicy::learn(int64_t right) {
  for (int64_t i = 0; i < std::ssize(levels_) && i <= right; ++i) {
    of_all_.add(i < right);
    of_level_[levels_[i]].add(i < right);
    if (i < right) credit_ += 1;
  }
  levels_.clear();
}

}  // namespace ingot::runtime
