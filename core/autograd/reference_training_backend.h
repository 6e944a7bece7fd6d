#pragma once

#include <memory>
#include <utility>

#include "core/autograd/training_backend.h"

namespace ingot {

// Each gradient as the textbook gives it, on Eigen, over any forward back end.
class ReferenceTrainingBackend : public TrainingBackend {
 public:
  explicit ReferenceTrainingBackend(std::shared_ptr<Backend> forward)
      : forward_(std::move(forward)) {}

  Backend& forward() override { return *forward_; }
  void matmul(MatmulOperand left, MatmulOperand right, Tensor& output) override;
  void add_matmul(MatmulOperand left, MatmulOperand right, Tensor& total) override;
  void norm_gradient(const NormWeights& weights, const Tensor& input, const Tensor& output_gradient,
                     Tensor& input_gradient, Tensor& gain_gradient) override;
  void activation_gradient(Activation activation, const Tensor& input, const Tensor& factor,
                           const Tensor& output_gradient, Tensor& input_gradient,
                           Tensor& factor_gradient) override;
  void attention_gradient(const AttentionShape& shape, std::span<const int64_t> lengths,
                          const QueriesKeysValues& inputs, const Tensor& output_gradient,
                          QueriesKeysValues& gradients) override;
  void cross_entropy(const Tensor& logits, std::span<const int32_t> targets,
                     const RowLosses& results) override;
  void kl_divergence(const Tensor& logits, const Tensor& reference,
                     const RowLosses& results) override;

 private:
  std::shared_ptr<Backend> forward_;
};

}  // namespace ingot
