#include "ptq/measures.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace ingot::ptq {
namespace {

// From 0, and less their mean.
std::vector<double> centred_ranks(std::span<const float> values) {
  std::vector<float> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  std::vector<double> ranks(values.size());
  std::ranges::transform(values, ranks.begin(), [&](float value) {
    const auto ties = std::ranges::equal_range(sorted, value);
    return static_cast<double>((ties.begin() - sorted.begin()) - (sorted.end() - ties.end())) / 2;
  });
  return ranks;
}

template <class Right>
double dot(const std::vector<double>& left, const Right& right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

}  // namespace

double spearman_correlation(std::span<const float> first, std::span<const float> second) {
  const std::vector<double> x = centred_ranks(first);
  const std::vector<double> y = centred_ranks(second);
  return dot(x, y) / std::sqrt(dot(x, x) * dot(y, y));
}

// Mann and Whitney's statistic.
double area_under_roc(std::span<const float> scores, std::span<const float> targets) {
  const double ones = std::accumulate(targets.begin(), targets.end(), 0.0);
  return 0.5 + dot(centred_ranks(scores), targets) /
                   (ones * (static_cast<double>(targets.size()) - ones));
}

}  // namespace ingot::ptq
