#include "core/autograd/encoder_ops.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/autograd/op_support.h"

namespace ingot::ops {
namespace {

// PyTorch's, for normalizing.
constexpr double kLeastLength = 1e-12;

double dot(const float* left, const float* right, int64_t count) {
  return std::inner_product(left, left + count, right, 0.0);
}

// Adds `slope` times the gradient of the product of two rows.
void add_product_gradient(const Tensor& rows, int64_t first, int64_t second, double slope,
                          Tensor& gradient) {
  for (int64_t i = 0; i < rows.columns(); ++i) {
    gradient.row(first)[i] += static_cast<float>(slope * rows.row(second)[i]);
    gradient.row(second)[i] += static_cast<float>(slope * rows.row(first)[i]);
  }
}

Tensor zeros_like(Tape& tape, const Tensor& tensor) {
  Tensor zeros = tape.allocate(tensor.shape());
  zeros.fill_with_zeros();
  return zeros;
}

// log(1 + exp(x)), without overflow.
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

}  // namespace

Variable attention_within(Tape& tape, const AttentionShape& shape,
                          const std::vector<int64_t>& lengths, const Tensor& distance_bias,
                          const Variable& queries, const Variable& keys, const Variable& values) {
  const QueriesKeysValues inputs = {queries.value(), keys.value(), values.value(), distance_bias};
  expect_attention(shape, lengths, inputs);
  Tensor output = tape.allocate(inputs.queries.shape());
  tape.backend().forward().attend_within(
      shape, {lengths, inputs.queries, inputs.keys, inputs.values, distance_bias}, output);
  return tape.record(output, {queries, keys, values}, [=](Tape& tape, const Tensor& gradient) {
    accumulate_attention(tape, shape, lengths, inputs, gradient, {queries, keys, values});
  });
}

Variable rectify(Tape& tape, const Variable& input) {
  Tensor output = copy_of(tape, input.value());
  for (float& value : output.values()) value = std::max(value, 0.0f);
  return tape.record(output, {input},
                     [output, input = input.without_value()](Tape& tape, Tensor gradient) {
                       for (int64_t i = 0; i < output.size(); ++i) {
                         if (output.data()[i] == 0) gradient.data()[i] = 0;
                       }
                       tape.accumulate(input, gradient);
                     });
}

Variable unit_rows(Tape& tape, const Variable& input) {
  expect_matrix("unit_rows: the input", input.value());
  Tensor units = copy_of(tape, input.value());
  const int64_t width = units.columns();
  std::vector<double> lengths(units.rows());
  for (int64_t row = 0; row < units.rows(); ++row) {
    lengths[row] = std::max(std::sqrt(dot(units.row(row), units.row(row), width)), kLeastLength);
    for (float& value : std::span(units.row(row), width))
      value = static_cast<float>(value / lengths[row]);
  }
  return tape.record(
      units, {input}, [=, input = input.without_value()](Tape& tape, Tensor gradient) {
        for (int64_t row = 0; row < units.rows(); ++row) {
          float* own = gradient.row(row);
          const double along = dot(own, units.row(row), width);
          for (int64_t i = 0; i < width; ++i)
            own[i] = static_cast<float>((own[i] - along * units.row(row)[i]) / lengths[row]);
        }
        tape.accumulate(input, gradient);
      });
}

Variable squared_error(Tape& tape, const Variable& input, const Tensor& targets,
                       std::span<const float> weights) {
  expect_shape("squared_error: the input", input.value(), {std::ssize(weights), targets.columns()});
  expect_shape("squared_error: the targets", targets, input.value().shape());
  Tensor gradient = tape.allocate(targets.shape());
  tape.backend().subtract(input.value(), targets, gradient);
  double loss = 0;
  for (int64_t row = 0; row < targets.rows(); ++row) {
    loss += weights[row] * dot(gradient.row(row), gradient.row(row), targets.columns());
    for (float& value : std::span(gradient.row(row), targets.columns())) value *= 2 * weights[row];
  }
  return record_loss(tape, loss, input, gradient);
}

Variable sigmoid_divergence(Tape& tape, const Variable& logits, const Tensor& targets) {
  expect_matrix("sigmoid_divergence: the logits", logits.value());
  expect_shape("sigmoid_divergence: the targets", targets, logits.value().shape());
  const auto count = static_cast<double>(targets.size());
  Tensor gradient = tape.allocate(targets.shape());
  double loss = 0;
  for (int64_t i = 0; i < targets.size(); ++i) {
    const double logit = logits.value().data()[i];
    const double target = targets.data()[i];
    if (target != 0) loss += target * (std::log(target) + softplus(-logit));
    if (target != 1) loss += (1 - target) * (std::log1p(-target) + softplus(logit));
    gradient.data()[i] = static_cast<float>((std::exp(-softplus(-logit)) - target) / count);
  }
  return record_loss(tape, loss / count, logits, gradient);
}

Variable cosine_ranking(Tape& tape, const Variable& units, std::span<const float> scores,
                        float scale) {
  const Tensor& rows = units.value();
  const int64_t pairs = std::ssize(scores);
  expect_shape("cosine_ranking: the rows", rows, {2 * pairs, rows.columns()});
  std::vector<double> powers(pairs);
  for (int64_t i = 0; i < pairs; ++i)
    powers[i] = std::exp(scale * dot(rows.row(2 * i), rows.row(2 * i + 1), rows.columns()));
  double sum = 0;
  std::vector<double> slopes(pairs);
  for (int64_t i = 0; i < pairs; ++i) {
    for (int64_t j = 0; j < pairs; ++j) {
      const double term = scores[i] > scores[j] ? powers[j] / powers[i] : 0;
      sum += term;
      slopes[j] += term;
      slopes[i] -= term;
    }
  }
  Tensor gradient = zeros_like(tape, rows);
  for (int64_t i = 0; i < pairs; ++i)
    add_product_gradient(rows, 2 * i, 2 * i + 1, scale * slopes[i] / (1 + sum), gradient);
  return record_loss(tape, std::log1p(sum), units, gradient);
}

Variable contrastive(Tape& tape, const Variable& units, int64_t stride,
                     std::span<const int64_t> identities, float scale) {
  const Tensor& rows = units.value();
  expect_shape("contrastive: the rows", rows, {std::ssize(identities), rows.columns()});
  require(stride >= 2 && rows.rows() > 0 && rows.rows() % stride == 0,
          "contrastive: {} rows are not whole runs of {}", rows.rows(), stride);
  const double share = static_cast<double>(stride) / static_cast<double>(rows.rows());
  Tensor gradient = zeros_like(tape, rows);
  std::vector<double> powers(rows.rows());
  double loss = 0;
  for (int64_t anchor = 0; anchor < rows.rows(); anchor += stride) {
    const int64_t positive = anchor + 1;
    for (int64_t row = 0; row < rows.rows(); ++row) {
      const bool is_as_right = identities[row] == identities[positive] ||
                               identities[row] == identities[anchor] ||
                               (row % stride == 1 && identities[row - 1] == identities[anchor]);
      powers[row] = row == positive || (row % stride != 0 && !is_as_right)
                        ? std::exp(scale * dot(rows.row(anchor), rows.row(row), rows.columns()))
                        : 0;
    }
    const double sum = std::accumulate(powers.begin(), powers.end(), 0.0);
    loss += share * std::log(sum / powers[positive]);
    for (int64_t row = 0; row < rows.rows(); ++row) {
      const double error = powers[row] / sum - (row == positive ? 1 : 0);
      if (error != 0) add_product_gradient(rows, anchor, row, share * scale * error, gradient);
    }
  }
  return record_loss(tape, loss, units, gradient);
}

}  // namespace ingot::ops
