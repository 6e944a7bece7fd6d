// The host's version of the kernels that need nothing better than plain loops.

#include "core/autograd/training_backend.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <mutex>
#include <numeric>

#include "core/arithmetic.h"
#include "core/autograd/adapters.h"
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

template <class T>
INGOT_VECTORIZED float add_squares(const T* __restrict row, int64_t count,
                                   float* __restrict columns) {
  std::array<float, 32> lanes{};
  const auto add = [&](int64_t first, int64_t length) {
    for (int64_t i = 0; i < length; ++i) {
      const auto value = static_cast<float>(row[first + i]);
      lanes[i] += value * value;
      columns[first + i] += value * value;
    }
  };
  const int64_t whole = count - count % std::ssize(lanes);
  for (int64_t first = 0; first < whole; first += std::ssize(lanes)) add(first, std::ssize(lanes));
  add(whole, count - whole);
  return std::accumulate(lanes.begin(), lanes.end(), 0.0f);
}

// A run of one row, which starts at `place` in its matrix.
INGOT_VECTORIZED void apply_lean(const LeanUpdate update, const Bf16* __restrict gradients,
                                 int64_t count, float of_row, const float* __restrict of_columns,
                                 float rate_factor, uint32_t place, int8_t* __restrict means,
                                 float* __restrict values) {
  for (int64_t i = 0; i < count; ++i) {
    update.apply(static_cast<float>(gradients[i]) * of_row * of_columns[i], rate_factor, place++,
                 means[i], values[i]);
  }
}

void add_row(const float* row, int64_t count, float* total) {
  std::transform(row, row + count, total, total, std::plus<>());
}

// Calls write(first, count, values) for a few rows at a time, and stores them in the matrix's type.
template <class Write>
void fill_rows(ThreadPool& threads, Tensor& matrix, const Write& write) {
  const int64_t columns = matrix.columns();
  threads.for_ranges(
      ceil_div(matrix.rows(), kTileRows), kTileRows * columns, [&](int64_t begin, int64_t end) {
        std::vector<float> wide(matrix.dtype() == DType::kF32 ? 0 : kTileRows * columns);
        for (int64_t first = begin * kTileRows; first < end * kTileRows; first += kTileRows) {
          Tensor rows = matrix.slice_rows(first, std::min(kTileRows, matrix.rows() - first));
          write(first, rows.rows(), wide.empty() ? rows.data() : wide.data());
          if (!wide.empty())
            convert_floats(DType::kF32, wide.data(), rows.dtype(), rows.bytes().data(),
                           rows.size());
        }
      });
}

// The matrix itself, if it has that type.
Tensor in_type(TrainingBackend& backend, DType type, const Weight& weight) {
  if (weight.dense() != nullptr && weight.dense()->dtype() == type) return *weight.dense();
  Tensor factor = backend.allocate(weight.shape(), type);
  fill_rows(backend.forward().threads(), factor, [&](int64_t first, int64_t count, float* values) {
    weight.read_rows(first, count, values);
  });
  return factor;
}

}  // namespace

Tensor TrainingBackend::allocate(Shape shape, DType type) {
  Device* device = forward().device();
  return device != nullptr ? Tensor::empty(type, std::move(shape), device)
                           : buffers_.take(type, std::move(shape));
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

void TrainingBackend::merge_adapters(const Tensor& base, const Tensor& up, const Tensor& down,
                                     Tensor& merged) {
  ingot::merge_adapters(base, up, down, merged, forward().threads());
}

Tensor TrainingBackend::narrowed(const Tensor& values) {
  return values && values.device() == nullptr ? in_type(*this, product_type(), values) : values;
}

Tensor TrainingBackend::widened(const Tensor& kept) {
  return kept ? in_type(*this, DType::kF32, kept) : kept;
}

Tensor TrainingBackend::product_factor(const Tensor& values, const std::optional<QuantSpec>& grid) {
  if (!grid) return in_type(*this, product_type(), values);
  Tensor factor = allocate(values.shape(), product_type());
  fill_rows(forward().threads(), factor, [&](int64_t first, int64_t count, float* rounded) {
    for (int64_t i = 0; i < count; ++i)
      fake_quantize_row(*grid, values.row(first + i), values.columns(),
                        rounded + i * values.columns());
  });
  return factor;
}

void TrainingBackend::linear_gradient(const Weight& weight, const Tensor& input,
                                      const Tensor& output_gradient, Tensor& input_gradient,
                                      Tensor& weight_gradient) {
  const DType type = multiplied_type();
  const Tensor outputs = in_type(*this, type, output_gradient);
  // A packed weight is widened only while its layer's gradient is computed.
  if (input_gradient) matmul({outputs}, {in_type(*this, type, weight)}, input_gradient);
  if (weight_gradient) matmul({outputs, true}, {in_type(*this, type, input)}, weight_gradient);
}

void TrainingBackend::add_crossed(const Tensor& left, const Tensor& right, Tensor& total) {
  Tensor product = allocate(total.shape());
  Tensor no_input_gradient;
  linear_gradient(total, product_factor(right, {}), left, no_input_gradient, product);
  forward().add(total, product, total);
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

void TrainingBackend::scale_rows(std::span<const float> factors, const Tensor& input,
                                 Tensor& output) {
  const Tensor values = input.on_host();
  Tensor result = output.device() == nullptr ? output : Tensor::empty(DType::kF32, output.shape());
  forward().threads().for_ranges(values.rows(), values.columns(), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      std::transform(values.row(row), values.row(row) + values.columns(), result.row(row),
                     [factor = factors[row]](float value) { return value * factor; });
    }
  });
  if (output.device() != nullptr) result.copy_to(output);
}

void TrainingBackend::rotate_back(const Tensor& rotations, int64_t head_size, Tensor& heads) {
  Tensor inverse = rotations.clone();
  const int64_t half = inverse.columns() / 2;
  for (int64_t row = 0; row < inverse.rows(); ++row) {
    for (float& sine : std::span(inverse.row(row) + half, half)) sine = -sine;
  }
  forward().rotate(inverse, head_size, heads);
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
                            Tensor& mean_square, Tensor& value, const GroupRates& rates) {
  const auto update_run = [&](int64_t begin, int64_t end, float factor) {
    apply(update.scaled(factor), gradient.data() + begin, end - begin, mean.data() + begin,
          mean_square.data() + begin, value.data() + begin);
  };
  if (!rates.factors) {
    return forward().threads().for_ranges(
        value.size(), 1, [&](int64_t begin, int64_t end) { update_run(begin, end, 1); });
  }
  const int64_t columns = value.columns();
  forward().threads().for_ranges(value.rows(), columns, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const float* factor = rates.factors.row(row);
      for (int64_t at = row * columns; at < (row + 1) * columns; at += rates.length)
        update_run(at, std::min(at + rates.length, (row + 1) * columns), *factor++);
    }
  });
}

Tensor TrainingBackend::in_bf16(const Tensor& values) {
  return in_type(*this, DType::kBf16, values);
}

Margins TrainingBackend::squares_by_margin(const Tensor& matrix) {
  constexpr int64_t kRows = 64;
  const int64_t columns = matrix.columns();
  Margins sums = {Tensor::empty(DType::kF32, {matrix.rows()}),
                  Tensor::empty(DType::kF32, {columns})};
  Tensor pieces = allocate({ceil_div(matrix.rows(), kRows), columns});
  forward().threads().for_each(pieces.rows(), [&](int64_t piece) {
    std::fill_n(pieces.row(piece), columns, 0.0f);
    for (int64_t row = piece * kRows; row < std::min((piece + 1) * kRows, matrix.rows()); ++row) {
      sums.rows.data()[row] = matrix.dtype() == DType::kF32
                                  ? add_squares(matrix.row(row), columns, pieces.row(piece))
                                  : add_squares(matrix.row<Bf16>(row), columns, pieces.row(piece));
    }
  });
  sum_columns(pieces, sums.columns);
  return sums;
}

void TrainingBackend::lean_adamw(const LeanUpdate& update, const Tensor& gradient,
                                 const Margins& factors, Tensor& mean, Tensor& value,
                                 const GroupRates& rates) {
  const int64_t columns = value.columns();
  const int64_t length = rates.factors ? rates.length : columns;
  forward().threads().for_ranges(value.rows(), columns, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t first = 0, group = 0; first < columns; first += length, ++group) {
        apply_lean(update, gradient.row<Bf16>(row) + first, std::min(length, columns - first),
                   factors.rows.data()[row], factors.columns.data() + first,
                   rates.factors ? rates.factors.row(row)[group] : 1,
                   static_cast<uint32_t>(row * columns + first), mean.row<int8_t>(row) + first,
                   value.row(row) + first);
      }
    }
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
