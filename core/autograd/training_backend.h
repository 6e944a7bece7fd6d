#pragma once

// The kernels that only training and scoring need. A product that runs models links none of them.

#include <cstdint>
#include <span>

#include "core/backend.h"

namespace ingot {

// A target that adds nothing to the loss.
inline constexpr int32_t kIgnoredTarget = -1;

struct MatmulOperand {
  const Tensor& matrix;
  bool transposed = false;

  int64_t rows() const { return transposed ? matrix.columns() : matrix.rows(); }
  int64_t columns() const { return transposed ? matrix.rows() : matrix.columns(); }
};

struct QueriesKeysValues {
  Tensor queries;
  Tensor keys;
  Tensor values;
};

// Where a loss puts its results.
struct RowLosses {
  std::span<float> losses;     // One for each row, in nats.
  Tensor* gradient = nullptr;  // If set: gradient_scale times each loss's gradient by its logits.
  float gradient_scale = 1;
};

// Tensors are f32. The caller allocates the outputs, and each kernel overwrites them.
class TrainingBackend {
 public:
  virtual ~TrainingBackend() = default;

  // The kernels that ship, which training's forward pass runs too.
  virtual Backend& forward() = 0;

  virtual void matmul(MatmulOperand left, MatmulOperand right, Tensor& output) = 0;
  // The exception: it adds the product to `total`.
  virtual void add_matmul(MatmulOperand left, MatmulOperand right, Tensor& total) = 0;

  // The bias's gradient is the column sums of `output_gradient`, and is left to the caller.
  virtual void norm_gradient(const NormWeights& weights, const Tensor& input,
                             const Tensor& output_gradient, Tensor& input_gradient,
                             Tensor& gain_gradient) = 0;

  // `factor` and its gradient are both present, or neither is.
  virtual void activation_gradient(Activation activation, const Tensor& input, const Tensor& factor,
                                   const Tensor& output_gradient, Tensor& input_gradient,
                                   Tensor& factor_gradient) = 0;

  // The rows are whole sequences of `length` tokens, one after another.
  virtual void attention_gradient(const AttentionShape& shape, int64_t length,
                                  const QueriesKeysValues& inputs, const Tensor& output_gradient,
                                  QueriesKeysValues& gradients) = 0;

  virtual void cross_entropy(const Tensor& logits, std::span<const int32_t> targets,
                             const RowLosses& results) = 0;
  // KL(softmax(reference), softmax(logits)).
  virtual void kl_divergence(const Tensor& logits, const Tensor& reference,
                             const RowLosses& results) = 0;
};

}  // namespace ingot
