// The host's version of the kernels that need nothing better than plain loops.

#include "core/autograd/training_backend.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <mutex>
#include <numeric>

#include "core/arithmetic.h"
#include "core/autograd/fixed_grids.h"

namespace ingot {
namespace {

// Sums go by pieces of a fixed size, whichever thread takes each.
constexpr int64_t kPiece = 32768;

INGOT_VECTORIZED double piece_sum_of_squares(const float* values, int64_t count) {
  std::array<float, 32> lanes{};
  const int64_t whole = count - count % std::ssize(lanes);
  for (int64_t i = 0; i < whole; i += std::ssize(lanes)) {
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      lanes[lane] += values[i + lane] * values[i + lane];
    }
  }
  return std::inner_product(values + whole, values + count, values + whole,
                            std::accumulate(lanes.begin(), lanes.end(), 0.0));
}

INGOT_VECTORIZED void apply(const AdamWUpdate update, const float* __restrict gradients,
                            int64_t count, float* __restrict means, float* __restrict mean_squares,
                            float* __restrict values) {
  for (int64_t i = 0; i < count; ++i)
    update.apply(gradients[i], means[i], mean_squares[i], values[i]);
}

void add_row(const float* row, int64_t count, float* total) {
  std::transform(row, row + count, total, total, std::plus<>());
}

}  // namespace

Tensor TrainingBackend::allocate(Shape shape) {
  Device* device = forward().device();
  return device != nullptr ? Tensor::empty(DType::kF32, std::move(shape), device)
                           : buffers_.take(std::move(shape));
}

PackedMatrix TrainingBackend::pack(const Tensor& values, const QuantSpec& spec) {
  return PackedMatrix::quantize(values, spec, forward().threads());
}

PackedMatrix TrainingBackend::repack(const PackedMatrix& start, const Tensor& values,
                                     const Tensor& factors) {
  return ingot::repack(start, values, factors, forward().threads());
}

void TrainingBackend::factor_gradient(const PackedMatrix& packed, const Tensor& factors,
                                      const Tensor& value_gradient, Tensor& result) {
  ingot::factor_gradient(packed, factors, value_gradient, result, forward().threads());
}

void TrainingBackend::fake_quantize(const QuantSpec& spec, const Tensor& input, Tensor& output) {
  forward().threads().for_ranges(input.rows(), input.columns(), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      fake_quantize_row(spec, input.row(row), input.columns(), output.row(row));
    }
  });
}

void TrainingBackend::linear_gradient(const LinearWeights& layer, const Tensor& input,
                                      const Tensor& output_gradient, Tensor& input_gradient,
                                      Tensor& weight_gradient) {
  const Weight& weight = layer.weight;
  if (input_gradient) {
    // A packed weight is widened only while its layer's gradient is computed.
    Tensor values = weight.dense() != nullptr ? *weight.dense() : allocate(weight.shape());
    if (weight.packed() != nullptr) {
      forward().threads().for_ranges(weight.rows(), weight.columns(),
                                     [&](int64_t begin, int64_t end) {
                                       weight.read_rows(begin, end - begin, values.row(begin));
                                     });
    }
    matmul({output_gradient}, {values}, input_gradient);
  }
  if (weight_gradient) {
    Tensor rounded = layer.inputs ? allocate(input.shape()) : input;
    if (layer.inputs) fake_quantize(*layer.inputs, input, rounded);
    matmul({output_gradient, true}, {rounded}, weight_gradient);
  }
}

void TrainingBackend::add_to_rows(const Tensor& values, std::span<const int32_t> ids,
                                  Tensor& table) {
  for (int64_t i = 0; i < values.rows(); ++i) {
    add_row(values.row(i), values.columns(), table.row(ids[i]));
  }
}

void TrainingBackend::sum_columns(const Tensor& values, Tensor& sums) {
  sums.fill_with_zeros();
  for (int64_t i = 0; i < values.rows(); ++i) add_row(values.row(i), values.columns(), sums.data());
}

void TrainingBackend::rotate_back(const Tensor& rotations, Tensor& heads) {
  Tensor inverse = rotations.clone();
  const int64_t half = inverse.columns() / 2;
  for (int64_t row = 0; row < inverse.rows(); ++row) {
    for (float& sine : std::span(inverse.row(row) + half, half)) sine = -sine;
  }
  forward().rotate(inverse, heads);
}

void TrainingBackend::scale(float factor, Tensor& values) {
  for (float& value : values.values()) value *= factor;
}

void TrainingBackend::scale_columns(const Tensor& factors, Tensor& values) {
  for (int64_t i = 0; i < values.rows(); ++i) {
    std::transform(values.row(i), values.row(i + 1), factors.data(), values.row(i),
                   std::multiplies<>());
  }
}

void TrainingBackend::subtract(const Tensor& left, const Tensor& right, Tensor& output) {
  for (int64_t first = 0; first < left.size(); first += right.size()) {
    std::transform(left.data() + first, left.data() + first + right.size(), right.data(),
                   output.data() + first, std::minus<>());
  }
}

std::vector<double> TrainingBackend::sums_of_squares(std::span<const Tensor> tensors) {
  std::vector<double> totals;
  for (const Tensor& tensor : tensors) {
    std::vector<double> sums(ceil_div(tensor.size(), kPiece));
    forward().threads().for_each(std::ssize(sums), [&](int64_t i) {
      sums[i] = piece_sum_of_squares(tensor.data() + i * kPiece,
                                     std::min(kPiece, tensor.size() - i * kPiece));
    });
    totals.push_back(std::accumulate(sums.begin(), sums.end(), 0.0));
  }
  return totals;
}

void TrainingBackend::adamw(const AdamWUpdate& update, const Tensor& gradient, Tensor& mean,
                            Tensor& mean_square, Tensor& value) {
  forward().threads().for_ranges(gradient.size(), 1, [&](int64_t begin, int64_t end) {
    apply(update, gradient.data() + begin, end - begin, mean.data() + begin,
          mean_square.data() + begin, value.data() + begin);
  });
}

bool TrainingBackend::count_magnitudes(const Tensor& values, const MagnitudeCounts& counts) {
  if (!std::isfinite(largest_magnitude(values.values()))) return false;
  constexpr int64_t kBins = MagnitudeBins::kCount;
  int64_t* histograms = counts.histograms.data();
  const bool per_channel = std::ssize(counts.histograms) > kBins;
  std::mutex shared_histogram;
  forward().threads().for_ranges(values.columns(), values.rows(), [&](int64_t begin, int64_t end) {
    std::vector<int64_t> own(kBins);
    for (int64_t row = 0; row < values.rows(); ++row) {
      const float* channels = values.row(row);
      for (int64_t i = begin; i < end; ++i) {
        const float magnitude = std::abs(channels[i]);
        counts.largest[i] = std::max(counts.largest[i], magnitude);
        counts.sums[i] += magnitude;
        ++(per_channel ? histograms + i * kBins : own.data())[MagnitudeBins::of(magnitude)];
      }
    }
    const std::lock_guard lock(shared_histogram);
    if (!per_channel) std::transform(own.begin(), own.end(), histograms, histograms, std::plus<>());
  });
  return true;
}

}  // namespace ingot
