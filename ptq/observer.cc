#include "ptq/observer.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/error.h"
#include "core/quant/grids.h"
#include "core/quant/quantizer.h"
#include "ptq/statistics.pb.h"

namespace ingot::ptq {
namespace {

constexpr int64_t kBins = MagnitudeBins::kCount;
constexpr float kNewestWeight = 0.1f;

void add_counts(std::span<const int64_t> counts, int64_t* totals) {
  std::transform(counts.begin(), counts.end(), totals, totals, std::plus<>());
}

Tensor rows_that_count(const Tensor& values, std::span<const uint8_t> mask) {
  if (mask.empty()) return values;
  const Tensor kept = Tensor::empty(DType::kF32, values.shape(), values.device());
  int64_t count = 0;
  for (int64_t row = 0; row < values.rows(); ++row) {
    if (mask[row] != 0) values.slice_rows(row, 1).copy_to(kept.slice_rows(count++, 1));
  }
  return kept.slice_rows(0, count);
}

float percentile_range(std::span<const int64_t> counts, double percentile, float largest) {
  double left = percentile / 100 * std::accumulate(counts.begin(), counts.end(), 0.0);
  for (int64_t bin = 0; bin + 1 < kBins; ++bin) {
    left -= static_cast<double>(counts[bin]);
    if (left <= 0) return std::min(MagnitudeBins::lower_edge(bin + 1), largest);
  }
  return largest;
}

float least_error_range(std::span<const int64_t> counts, NumberFormat format, float largest) {
  std::vector<float> centres;
  std::vector<double> weights;
  for (int64_t bin = 0; bin < kBins; ++bin) {
    if (counts[bin] == 0) continue;
    centres.push_back(std::min(
        (MagnitudeBins::lower_edge(bin) + MagnitudeBins::lower_edge(bin + 1)) / 2, largest));
    weights.push_back(static_cast<double>(counts[bin]));
  }
  std::vector<float> rounded(centres.size());
  std::pair best = {double{INFINITY}, largest};
  for (int eighths = 0; eighths <= 64; ++eighths) {
    const float candidate = largest * std::exp2(static_cast<float>(-eighths) / 8);
    fake_quantize_row(grids::per_tensor(format).fitted_to(candidate), centres.data(),
                      std::ssize(centres), rounded.data());
    double error = 0;
    for (size_t i = 0; i < centres.size(); ++i)
      error += weights[i] * std::pow(centres[i] - rounded[i], 2);
    if (error < best.first) best = {error, candidate};
  }
  return best.second;
}

float histogram_range(const RangeRule& rule, NumberFormat format, std::span<const int64_t> counts,
                      float largest) {
  return rule.kind == RangeRule::Kind::kPercentile
             ? percentile_range(counts, rule.percentile, largest)
             : least_error_range(counts, format, largest);
}

}  // namespace

Observer::Observer(int64_t channels, bool histogram_per_channel)
    : largest_(channels),
      magnitude_sums_(channels),
      average_largest_(channels),
      histograms_((histogram_per_channel ? channels : 1) * kBins) {}

Observer::Observer(const Observations& saved)
    : tokens_(saved.tokens()),
      batches_(saved.batches()),
      largest_(saved.largest().begin(), saved.largest().end()),
      magnitude_sums_(saved.magnitude_sums().begin(), saved.magnitude_sums().end()),
      average_largest_(saved.average_largest().begin(), saved.average_largest().end()),
      average_tensor_largest_(saved.average_tensor_largest()),
      histograms_(saved.histograms().begin(), saved.histograms().end()) {
  const int64_t bins = std::ssize(histograms_);
  if (largest_.empty() || magnitude_sums_.size() != largest_.size() ||
      average_largest_.size() != largest_.size() || (bins != kBins && bins != channels() * kBins)) {
    fail(ErrorCode::kCorrupt, "the statistics' sizes disagree");
  }
}

void Observer::save(Observations& saved) const {
  saved.set_tokens(tokens_);
  saved.set_batches(batches_);
  saved.mutable_largest()->Assign(largest_.begin(), largest_.end());
  saved.mutable_magnitude_sums()->Assign(magnitude_sums_.begin(), magnitude_sums_.end());
  saved.mutable_average_largest()->Assign(average_largest_.begin(), average_largest_.end());
  saved.set_average_tensor_largest(average_tensor_largest_);
  saved.mutable_histograms()->Assign(histograms_.begin(), histograms_.end());
}

void Observer::observe(const Tensor& values, TrainingBackend& backend,
                       std::span<const uint8_t> mask) {
  require(values.columns() == channels() && (mask.empty() || std::ssize(mask) == values.rows()),
          "an observer of {} channels cannot take {} with a mask of {}", channels(),
          to_string(values.shape()), mask.size());
  const Tensor rows = rows_that_count(values, mask);
  if (rows.rows() == 0) return;
  std::vector<float> largest(channels());
  if (!backend.count_magnitudes(rows, {largest, magnitude_sums_, histograms_})) {
    fail(ErrorCode::kNumeric, "the activations hold a NaN or an infinity");
  }

  const float weight = batches_ == 0 ? 1 : kNewestWeight;
  for (int64_t i = 0; i < channels(); ++i) {
    largest_[i] = std::max(largest_[i], largest[i]);
    average_largest_[i] = std::lerp(average_largest_[i], largest[i], weight);
  }
  average_tensor_largest_ = std::lerp(average_tensor_largest_, std::ranges::max(largest), weight);
  tokens_ += rows.rows();
  ++batches_;
}

void Observer::merge(const Observer& other) {
  require(other.channels() == channels(), "statistics of {} and of {} channels cannot be merged",
          channels(), other.channels());
  if (other.batches_ == 0) return;
  const auto share =
      static_cast<float>(other.batches_) / static_cast<float>(batches_ + other.batches_);
  for (int64_t i = 0; i < channels(); ++i) {
    largest_[i] = std::max(largest_[i], other.largest_[i]);
    magnitude_sums_[i] += other.magnitude_sums_[i];
    average_largest_[i] = std::lerp(average_largest_[i], other.average_largest_[i], share);
  }
  average_tensor_largest_ =
      std::lerp(average_tensor_largest_, other.average_tensor_largest_, share);
  if (histogram_count() != other.histogram_count()) histograms_ = tensor_histogram();
  add_counts(histogram_count() == 1 ? other.tensor_histogram() : other.histograms_,
             histograms_.data());
  tokens_ += other.tokens_;
  batches_ += other.batches_;
}

void Observer::require_tokens() const {
  require(tokens_ > 0, "calibration saw no tokens here, padding aside");
}

int64_t Observer::histogram_count() const { return std::ssize(histograms_) / kBins; }

std::vector<int64_t> Observer::tensor_histogram() const {
  std::vector<int64_t> totals(kBins);
  for (int64_t i = 0; i < histogram_count(); ++i)
    add_counts(std::span(histograms_).subspan(i * kBins, kBins), totals.data());
  return totals;
}

float Observer::range(const RangeRule& rule, NumberFormat format) const {
  require_tokens();
  if (rule.kind == RangeRule::Kind::kMovingAverage) return average_tensor_largest_;
  const float largest = std::ranges::max(largest_);
  return rule.reads_histogram() ? histogram_range(rule, format, tensor_histogram(), largest)
                                : largest;
}

std::vector<float> Observer::channel_ranges(const RangeRule& rule, NumberFormat format) const {
  require_tokens();
  if (rule.kind == RangeRule::Kind::kMovingAverage) return average_largest_;
  std::vector<float> ranges = largest_;
  if (!rule.reads_histogram()) return ranges;
  require(histogram_count() == channels(),
          "these statistics have no histogram for each channel; gather new ones with this observer "
          "and method, and reuse no others");
  for (int64_t i = 0; i < channels(); ++i) {
    ranges[i] = histogram_range(rule, format, std::span(histograms_).subspan(i * kBins, kBins),
                                largest_[i]);
  }
  return ranges;
}

std::vector<float> Observer::mean_magnitudes() const {
  require_tokens();
  std::vector<float> means(channels());
  for (int64_t i = 0; i < channels(); ++i)
    means[i] = static_cast<float>(magnitude_sums_[i] / static_cast<double>(tokens_));
  return means;
}

}  // namespace ingot::ptq
