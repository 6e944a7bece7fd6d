#include "runtime/draft_policy.h"

#include <algorithm>

namespace ingot::runtime {
namespace {

// A guess's time could have gone to a new round, which gives about this many tokens in a pass's
// time.
constexpr double kTokensPerPass = 1.3;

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
DraftPolicy::DraftPolicy()
    : credit_(kFirstCredit), of_all_{0.6 * kAssumedGuesses, kAssumedGuesses} {
  for (int level = 0; level < kLevels; ++level)
    of_level_[level] = {(level + 0.5) / kLevels * kAssumedGuesses, kAssumedGuesses};
}

void DraftPolicy::start() {
  round_.clear();
  credit_ = std::min(credit_ + kAllowance, kMostCredit);
}

bool DraftPolicy::wants_more(const GuessCosts& costs) const {
  if (round_.empty()) return credit_ > 0 && !costs.lacks_plain_pass();
  const int64_t made = std::ssize(round_);
  const double cost = costs.of_drafting() + costs.of_checking(made + 1) - costs.of_checking(made);
  return round_.back().chance * of_all_.share() > cost * kTokensPerPass;
}

void DraftPolicy::add(double confidence) {
  const int level = std::clamp(static_cast<int>(confidence * kLevels), 0, kLevels - 1);
  round_.push_back({level, (round_.empty() ? 1 : round_.back().chance) * of_level_[level].share()});
}

int64_t DraftPolicy::worth_checking(const GuessCosts& costs) const {
  if (!has_learned_) return std::ssize(round_);
  int64_t best = 0;
  double best_gain = 0;
  double tokens = 0;
  for (int64_t count = 1; count <= std::ssize(round_); ++count) {
    tokens += round_[count - 1].chance;
    if (const double gain = tokens - costs.of_checking(count) * kTokensPerPass; gain > best_gain) {
      best = count;
      best_gain = gain;
    }
  }
  return best;
}

void DraftPolicy::learn(int64_t tokens, int64_t right, double cost) {
  for (int64_t i = 0; i < std::min({std::ssize(round_), tokens, right + 1}); ++i) {
    of_all_.add(i < right);
    of_level_[round_[i].level].add(i < right);
  }
  credit_ += static_cast<double>(tokens - 1) - cost;
  has_learned_ = true;
}

}  // namespace ingot::runtime
