#include "runtime/guess_costs.h"

#include <algorithm>
#include <utility>

namespace ingot::runtime {
namespace {

constexpr double kAssumedChecking = 0.07;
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

GuessCosts::GuessCosts(double assumed_draft_cost, int64_t most_guesses)
    : drafting_(assumed_draft_cost), passes_(most_guesses + 1) {}

double GuessCosts::of_checking(int64_t guesses) const {
  double cost = 0;
  for (int64_t count = 1; count <= guesses; ++count) {
    const double each = count == 1 ? kAssumedChecking : cost / static_cast<double>(count - 1);
    cost = passes_[count] == 0 ? cost + each : std::max(cost, passes_[count] - 1);
  }
  return cost;
}

void GuessCosts::time_drafting(double seconds) {
  if (plain_ == 0) return;
  drafting_ = updated(std::exchange(has_timed_drafting_, true) ? drafting_ : 0, in_passes(seconds));
}

double GuessCosts::time_pass(int64_t guesses, double seconds) {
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
