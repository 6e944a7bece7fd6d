#pragma once

// Least squares on the error that a quantized model has gathered before a layer.
//
// The layer reads x, which earlier roundings have spoiled, and each token has an error e that it
// could make up for. With H the sum of x x' and C that of e x', adding C / H to its weights takes
// away the part of e that x predicts. That is a few percent in each layer, and compounds with
// depth.

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "core/autograd/training_backend.h"
#include "core/cluster/communicator.h"
#include "ptq/methods/input_factor.h"

namespace ingot::qat {

// left * right, on the host. The operands are f32, and anywhere.
Tensor product_of(TrainingBackend& backend, const Tensor& left, const Tensor& right);

// Its tensors are f32, and but for those of add() on the host. The back end outlives it.
class ErrorMoments {
 public:
  // With no outputs, it sums only H.
  ErrorMoments(int64_t inputs, int64_t outputs, TrainingBackend& backend);

  // Both are where the back end computes, have a row for each token, and are overwritten; with no
  // outputs, there are no errors. `fold` is 0 or 1: what one half of the text finds is trusted only
  // as far as the other half confirms it.
  void add(Tensor inputs, Tensor errors, std::span<const float> token_weights, int fold);
  // Sums over the ranks, which have read that many tokens in all. It comes before the rest.
  // Fails with kNumeric if a sum is not finite.
  void finish(Communicator& ranks, int64_t tokens);

  // H, for GPTQ.
  const Tensor& moment() const { return moment_; }
  // Of H with the ridge that a correction needs, and the sum of the tokens' weights.
  const ptq::InputFactor& factor() const { return factor_.value(); }
  double weight() const { return weight_; }
  // `weight` is [outputs, inputs], in any float type.
  Tensor corrected(const Tensor& weight) const;

 private:
  TrainingBackend& backend_;
  // These three are where the back end computes, until finish().
  Tensor moment_;
  std::array<Tensor, 2> crossed_;  // C for each fold: [outputs, inputs].
  std::optional<ptq::InputFactor> factor_;
  double weight_ = 0;
};

}  // namespace ingot::qat
