#pragma once

// The figures that encoders' tasks are judged by. Each is from 0 to 1, or for a correlation from
// -1, and is NaN where the targets leave it undefined, as when they are all alike.

#include <cstdint>
#include <span>

namespace ingot::ptq {

// Of two lists of one length. Ties share the mean of their ranks.
double spearman_correlation(std::span<const float> first, std::span<const float> second);

// The area under the ROC curve: how often an example whose target is 1 scores above one with 0.
double area_under_roc(std::span<const float> scores, std::span<const float> targets);

struct Matches {
  int64_t predicted = 0;
  int64_t wanted = 0;
  int64_t right = 0;  // Both.

  double f1() const {
    return 2 * static_cast<double>(right) / static_cast<double>(predicted + wanted);
  }
};

}  // namespace ingot::ptq
