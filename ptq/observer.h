#pragma once

// Statistics of the activations at one place in a model, from which calibrated ranges follow.

#include <cstdint>
#include <span>
#include <vector>

#include "core/autograd/training_backend.h"
#include "core/quant/scheme.h"

namespace ingot::ptq {

class Observations;

// How a range follows from the magnitudes that were seen.
struct RangeRule {
  enum class Kind : uint8_t {
    kMinMax,         // The largest.
    kMovingAverage,  // Of each batch's largest, with a weight of 0.1 on the newest, as in quanto.
    kPercentile,     // From the histogram, to within 3%.
    kLeastError,     // The range whose grid has the least squared error on the histogram.
  };
  Kind kind = Kind::kMinMax;
  double percentile = 99.99;

  bool reads_histogram() const { return kind == Kind::kPercentile || kind == Kind::kLeastError; }
};

// Keeps what every rule needs, so the rule can be chosen afterwards. The histogram has fixed bins,
// 32 to the octave, so that merging is exact.
class Observer {
 public:
  // A histogram for each channel costs 10 kB a channel; otherwise there is one for the tensor.
  Observer(int64_t channels, bool histogram_per_channel);
  explicit Observer(const Observations& saved);
  void save(Observations& saved) const;

  // One batch, [tokens, channels]. Where there is a `mask`, rows whose entry is 0 are padding, and
  // never count. A NaN or an infinity fails with kNumeric, and counts nothing.
  void observe(const Tensor& values, TrainingBackend& backend, std::span<const uint8_t> mask = {});
  // As if this had seen the other's batches too; moving averages combine by their batch counts.
  void merge(const Observer& other);

  int64_t channels() const { return std::ssize(largest_); }
  // The magnitude that a symmetric grid of this format should reach. Both fail if nothing was seen.
  float range(const RangeRule& rule, NumberFormat format) const;
  std::vector<float> channel_ranges(const RangeRule& rule, NumberFormat format) const;
  std::vector<float> mean_magnitudes() const;

 private:
  void require_tokens() const;
  int64_t histogram_count() const;
  std::vector<int64_t> tensor_histogram() const;

  int64_t tokens_ = 0;
  int64_t batches_ = 0;
  // For each channel.
  std::vector<float> largest_;
  std::vector<double> magnitude_sums_;
  std::vector<float> average_largest_;
  float average_tensor_largest_ = 0;
  std::vector<int64_t> histograms_;  // [1 or channels, bins]
};

}  // namespace ingot::ptq
