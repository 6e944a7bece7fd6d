#include "runtime/pooling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace ingot::runtime {
namespace {

// PyTorch's, for normalizing.
constexpr double kLeastLength = 1e-12;

// Of a text's tokens from `first` on.
void pool_text(Pooling pooling, const Tensor& text, int64_t first, float* result) {
  const int64_t width = text.columns();
  std::copy_n(text.row(pooling == Pooling::kLast ? text.rows() - 1 : first), width, result);
  if (pooling == Pooling::kFirst || pooling == Pooling::kLast) return;
  if (pooling == Pooling::kMax) {
    for (int64_t token = first; token < text.rows(); ++token)
      std::transform(result, result + width, text.row(token), result, std::ranges::max);
    return;
  }
  std::vector<double> sums(width);
  const TokenShares shares(pooling, first, text.rows());
  for (int64_t token = first; token < text.rows(); ++token) {
    const double weight = shares.weight(token);
    const float* state = text.row(token);
    for (int64_t i = 0; i < width; ++i) sums[i] += weight * state[i];
  }
  for (int64_t i = 0; i < width; ++i) result[i] = static_cast<float>(sums[i] / shares.divisor());
}

// The back end's is the same on every processor, which the C library's exponential is not.
void apply_sigmoid(Backend& backend, Tensor& rows) {
  const Tensor gates = rows.clone();
  std::ranges::fill(rows.values(), 1.0f);
  backend.gate(Gating::kSigmoid, gates, rows);
}

void divide(std::span<float> row, double divisor) {
  for (float& value : row) value = static_cast<float>(value / divisor);
}

}  // namespace

void TextBatch::add(const FramedText& text) {
  tokens.insert(tokens.end(), text.tokens.begin(), text.tokens.end());
  types.insert(types.end(), text.types.begin(), text.types.end());
  lengths.push_back(std::ssize(text.tokens));
}

TokenShares::TokenShares(Pooling pooling, int64_t first, int64_t length)
    : pooling_(pooling), first_(first), length_(length) {
  for (int64_t token = first; token < length; ++token) divisor_ += weight(token);
  if (pooling == Pooling::kRootMean) divisor_ = std::sqrt(divisor_);
}

double TokenShares::weight(int64_t token) const {
  if (pooling_ == Pooling::kFirst) return token == first_ ? 1 : 0;
  if (pooling_ == Pooling::kLast) return token == length_ - 1 ? 1 : 0;
  return pooling_ == Pooling::kWeightedMean ? static_cast<double>(token + 1) : 1;
}

Tensor pool(Pooling pooling, const Tensor& states, std::span<const int64_t> lengths,
            int64_t skipped) {
  if (pooling == Pooling::kNone) return states.clone();
  Tensor pooled = Tensor::empty(DType::kF32, {std::ssize(lengths), states.columns()});
  for (int64_t text = 0, first = 0; const int64_t length : lengths) {
    pool_text(pooling, states.slice_rows(first, length), std::min(skipped, length - 1),
              pooled.row(text++));
    first += length;
  }
  return pooled;
}

void finish(Finish kind, Backend& backend, Tensor& rows) {
  const auto each_row = [&](const auto& change) {
    for (int64_t i = 0; i < rows.rows(); ++i) change(std::span(rows.row(i), rows.columns()));
  };
  switch (kind) {
    case Finish::kNone:
      return;
    case Finish::kSigmoid:
      return apply_sigmoid(backend, rows);
    case Finish::kUnitLength:
      return each_row([](std::span<float> row) {
        double squares = 0;
        for (const double value : row) squares += value * value;
        divide(row, std::max(std::sqrt(squares), kLeastLength));
      });
    case Finish::kSoftmax:
      each_row([](std::span<float> row) {
        for (const float largest = std::ranges::max(row); float& value : row) value -= largest;
      });
      apply_sigmoid(backend, rows);
      return each_row([](std::span<float> row) {
        // exp(x) is s / (1 - s) for the sigmoid s of x, which is at most a half here.
        for (float& value : row) value /= 1 - value;
        divide(row, std::accumulate(row.begin(), row.end(), 0.0));
      });
  }
}

}  // namespace ingot::runtime
