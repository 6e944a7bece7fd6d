#pragma once

// How much the predictions depend on each value of the residual stream, without the backward pass
// that would measure it. Streams are f32 [tokens, width], where the back end computes.

#include <cstdint>
#include <span>
#include <vector>

#include "core/autograd/training_backend.h"
#include "core/tensor.h"

namespace ingot::qat {

// For whole sequences of `lengths`. Norms divide by the size of the stream, so an error counts by
// its share of that. An early token is read by all that follow. Fails with kNumeric if a value is
// not finite.
std::vector<float> token_weights(TrainingBackend& backend, const Tensor& stream,
                                 std::span<const int64_t> lengths);

// A few tokens are attention sinks in only one of two streams. No layer can make up for such an
// error, and it would outweigh all the others. From each token's weighted squared error, this gives
// the share of its weight that it keeps, which for most is 1.
std::vector<float> shares_to_keep(const std::vector<float>& squares);

// Lowers `weights` so, and adds each channel's weighted squared errors to `squares`, which is
// [1, width], on the host.
void weigh_errors(TrainingBackend& backend, const Tensor& teacher, const Tensor& student,
                  std::span<float> weights, Tensor& squares);

// From those sums, what each channel's error is to be multiplied by before it is squared. Later
// layers read a loud channel faintly. The median is near 1.
Tensor channel_factors(const Tensor& squares);

}  // namespace ingot::qat
