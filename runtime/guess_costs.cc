#include "runtime/guess_costs.h"

#include <algorithm>
#include <utility>

namespace ingot::runtime {
namespace {

constexpr double kAssumedChecking = 0.07;
// What each further token adds to a pass of the draft, as a share of one.
constexpr double kAssumedReading = 0.2;
// A recurrent draft that has guessed wrong reads again from a snapshot, for about this many passes.
constexpr int64_t kMostRereading = 8;
constexpr int64_t kMostPassesBetweenPlainOnes = 48;
// A kind of pass that is avoided comes to look cheaper, until it is timed again.
constexpr double kFading = 0.997;

// Other programs can only make a time longer. So a long one counts for little, and a short one
// shows that the earlier ones were disturbed.
double updated(double estimate, double seen) {
  constexpr double kUsualSpread = 1.3;
  if (estimate == 0 || seen * kUsualSpread < estimate) return seen;
  return estimate + (std::min(seen, estimate * kUsualSpread) - estimate) / 4;
}

}  // namespace

GuessCosts::GuessCosts(double assumed_draft_cost, int64_t most_guesses, bool is_timed)
    : is_timed_(is_timed), drafting_(assumed_draft_cost), passes_(most_guesses + 1) {}

double GuessCosts::of_checking(int64_t guesses) const {
  double cost = 0;
  for (int64_t count = 1; count <= guesses; ++count) {
    const double each = count == 1 ? kAssumedChecking : cost / static_cast<double>(count - 1);
    cost = passes_[count] == 0 ? cost + each : std::max(cost, passes_[count] - 1);
  }
  return cost;
}

double GuessCosts::of_first_guess(int64_t tokens, double seconds) const {
  // Reading the prompt says nothing of whether later rounds will pay.
  if (!has_passed_) return drafting_;
  if (!is_timed_) return drafting_ * (1 + kAssumedReading * static_cast<double>(tokens - 1));
  // Anything beyond a pass for each token was a stall.
  return std::clamp(in_passes(seconds), drafting_,
                    drafting_ * static_cast<double>(std::max(tokens, kMostRereading)));
}

void GuessCosts::time_drafting(double seconds) {
  if (plain_ == 0) return;
  // A first time that stalled would rest the draft for too long to be corrected.
  drafting_ = std::exchange(has_timed_drafting_, true)
                  ? updated(drafting_, in_passes(seconds))
                  : std::min(in_passes(seconds), std::max(drafting_, 1.0));
}

double GuessCosts::time_pass(int64_t guesses, double seconds) {
  has_passed_ = true;
  if (!is_timed_) return of_checking(guesses);
  for (double& pass : passes_) pass = pass > 1 ? 1 + (pass - 1) * kFading : pass;
  if (guesses == 0) {
    plain_ = updated(plain_, seconds);
    passes_until_plain_ = kMostPassesBetweenPlainOnes;
  } else {
    if (plain_ != 0) passes_[guesses] = updated(passes_[guesses], in_passes(seconds));
    --passes_until_plain_;
  }
  // Anything beyond a pass for each guess was a stall.
  return std::clamp(in_passes(seconds) - 1, 0.0, static_cast<double>(guesses));
}

}  // namespace ingot::runtime
