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

// All that it takes and gives is f32, on the host. The back end outlives it.
class ErrorMoments {
 public:
  // The errors are those of the inputs themselves, or else those of one layer's outputs.
  enum class Errors : uint8_t { kOfInputs, kOfOutputs };

  ErrorMoments(Errors kind, int64_t inputs, int64_t errors, TrainingBackend& backend);

  // Both have a row for each token, and are overwritten. `fold` is 0 or 1: what one half of the
  // text finds is trusted only as far as the other half confirms it.
  void add(Tensor inputs, Tensor errors, std::span<const float> token_weights, int fold);
  // Sums over the ranks, which have read that many tokens in all. It comes before the next two.
  // Fails with kNumeric if a sum is not finite.
  void finish(Communicator& ranks, int64_t tokens);

  // H, for GPTQ.
  const Tensor& moment() const { return moment_; }
  // `weight` is [outputs, inputs], in any float type.
  Tensor corrected(const Tensor& weight) const;

 private:
  void add_product(const Tensor& left, const Tensor& right, Tensor& total);

  Errors kind_;
  TrainingBackend& backend_;
  // These three are where the back end computes, until finish().
  Tensor moment_;
  std::array<Tensor, 2> crossed_;           // C for each fold: [errors, inputs].
  std::optional<ptq::InputFactor> factor_;  // Of H with a ridge.
};

}  // namespace ingot::qat
