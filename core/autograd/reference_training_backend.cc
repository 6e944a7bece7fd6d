#include "core/autograd/reference_training_backend.h"

#include <Eigen/Core>
#include <cmath>
#include <numbers>

namespace ingot {
namespace {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Row = Eigen::Array<float, 1, Eigen::Dynamic>;
using WideRow = Eigen::Array<double, 1, Eigen::Dynamic>;

Eigen::Map<const Matrix> matrix(const Tensor& tensor) {
  return {tensor.data(), tensor.rows(), tensor.columns()};
}

Eigen::Map<Matrix> matrix(Tensor& tensor) {
  return {tensor.data(), tensor.rows(), tensor.columns()};
}

Matrix product(const Matrix& left, const Matrix& right) { return left * right; }

WideRow log_softmax(const Row& logits) {
  const WideRow shifted = logits.cast<double>() - logits.maxCoeff();
  return shifted - std::log(shifted.exp().sum());
}

// Both losses have the gradient softmax(logits) - (the distribution that they aim at).
void write_gradient(const WideRow& log_probabilities, const WideRow& aim, int64_t row,
                    const RowLosses& results) {
  if (results.gradient == nullptr) return;
  matrix(*results.gradient).row(row) =
      ((log_probabilities.exp() - aim) * results.gradient_scale).cast<float>();
}

}  // namespace

void ReferenceTrainingBackend::matmul(MatmulOperand left, MatmulOperand right, Tensor& output) {
  const auto oriented = [](MatmulOperand operand) -> Matrix {
    if (operand.transposed) return matrix(operand.matrix).transpose();
    return matrix(operand.matrix);
  };
  matrix(output) = product(oriented(left), oriented(right));
}

void ReferenceTrainingBackend::add_matmul(MatmulOperand left, MatmulOperand right, Tensor& total) {
  Tensor term = Tensor::empty(DType::kF32, total.shape());
  matmul(left, right, term);
  forward_->add(total, term, total);
}

void ReferenceTrainingBackend::norm_gradient(const NormWeights& weights, const Tensor& input,
                                             const Tensor& output_gradient, Tensor& input_gradient,
                                             Tensor& gain_gradient) {
  const Eigen::Map<const Row> gain(weights.gain.data(), input.columns());
  Eigen::Map<Row> d_gain(gain_gradient.data(), input.columns());
  d_gain.setZero();
  const bool centres = weights.kind == NormKind::kLayer;
  for (int64_t row = 0; row < input.rows(); ++row) {
    Row normalized = matrix(input).row(row);
    if (centres) normalized -= normalized.mean();
    const float inverse = 1 / std::sqrt(normalized.square().mean() + weights.epsilon);
    normalized *= inverse;
    const Row dy = matrix(output_gradient).row(row);
    d_gain += dy * normalized;
    const Row d_normalized = dy * gain;
    const float shift = centres ? d_normalized.mean() : 0;
    matrix(input_gradient).row(row) =
        inverse * (d_normalized - shift - normalized * (d_normalized * normalized).mean());
  }
}

void ReferenceTrainingBackend::activation_gradient(Activation activation, const Tensor& input,
                                                   const Tensor& factor,
                                                   const Tensor& output_gradient,
                                                   Tensor& input_gradient,
                                                   Tensor& factor_gradient) {
  const auto [linear, cubic, is_exact_gelu] = sigmoid_argument(activation);
  for (int64_t i = 0; i < input.size(); ++i) {
    const double x = input.data()[i];
    const double dy = output_gradient.data()[i];
    double sigmoid = 1 / (1 + std::exp(-x * (linear + cubic * x * x)));
    double slope = sigmoid * (1 + x * (1 - sigmoid) * (linear + 3 * cubic * x * x));
    if (is_exact_gelu) {
      sigmoid = std::erfc(-x / std::numbers::sqrt2) / 2;
      slope = sigmoid + x * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
    }
    input_gradient.data()[i] = static_cast<float>(dy * slope * (factor ? factor.data()[i] : 1));
    if (factor) factor_gradient.data()[i] = static_cast<float>(dy * x * sigmoid);
  }
}

void ReferenceTrainingBackend::attention_gradient(const AttentionShape& shape,
                                                  std::span<const int64_t> lengths,
                                                  const QueriesKeysValues& inputs,
                                                  const Tensor& output_gradient,
                                                  QueriesKeysValues& gradients) {
  const float scale = 1 / std::sqrt(static_cast<float>(shape.head_size));
  matrix(gradients.keys).setZero();
  matrix(gradients.values).setZero();
  for (int64_t first = 0; const int64_t length : lengths) {
    const auto part = [&](auto whole, int64_t head) {
      using Strided = Eigen::Map<Matrix, 0, Eigen::OuterStride<>>;
      return Strided(const_cast<float*>(whole.row(first)) + head * shape.head_size, length,
                     shape.head_size, Eigen::OuterStride<>(whole.columns()));
    };
    for (int64_t head = 0; head < shape.heads; ++head) {
      const int64_t kv_head = head / (shape.heads / shape.kv_heads);
      const Matrix q = part(inputs.queries, head);
      const Matrix k = part(inputs.keys, kv_head);
      const Matrix dy = part(output_gradient, head);
      Matrix weights = product(q * scale, k.transpose());
      Matrix d_scores = product(dy, part(inputs.values, kv_head).transpose());
      for (int64_t i = 0; i < length; ++i) {
        Row row = Row::Zero(length);
        const int64_t begin = shape.first_visible(i);
        const int64_t end = shape.end_of_visible(i, length);
        for (int64_t key = begin; inputs.distance_bias && key < end; ++key)
          weights(i, key) += bias_at(inputs.distance_bias, head, key - i);
        row.segment(begin, end - begin) =
            log_softmax(weights.row(i).segment(begin, end - begin)).exp().cast<float>();
        const Row d_weights = d_scores.row(i);
        weights.row(i) = row;
        d_scores.row(i) = row * (d_weights - (row * d_weights).sum()) * scale;
      }
      part(gradients.queries, head) = product(d_scores, k);
      part(gradients.keys, kv_head) += product(d_scores.transpose(), q);
      part(gradients.values, kv_head) += product(weights.transpose(), dy);
    }
    first += length;
  }
}

void ReferenceTrainingBackend::cross_entropy(const Tensor& logits, std::span<const int32_t> targets,
                                             const RowLosses& results) {
  for (int64_t row = 0; row < logits.rows(); ++row) {
    const WideRow log_probabilities = log_softmax(matrix(logits).row(row));
    WideRow aim = log_probabilities.exp();
    results.losses[row] = 0;
    if (targets[row] != kIgnoredTarget) {
      aim.setZero()[targets[row]] = 1;
      results.losses[row] = static_cast<float>(-log_probabilities[targets[row]]);
    }
    write_gradient(log_probabilities, aim, row, results);
  }
}

void ReferenceTrainingBackend::kl_divergence(const Tensor& logits, const Tensor& reference,
                                             const RowLosses& results) {
  for (int64_t row = 0; row < logits.rows(); ++row) {
    const WideRow log_probabilities = log_softmax(matrix(logits).row(row));
    const WideRow log_aim = log_softmax(matrix(reference).row(row));
    results.losses[row] = static_cast<float>((log_aim.exp() * (log_aim - log_probabilities)).sum());
    write_gradient(log_probabilities, log_aim.exp(), row, results);
  }
}

}  // namespace ingot
