#pragma once

#include <cstdint>
#include <span>

#include "core/recurrence.h"
#include "core/thread_pool.h"

namespace ingot {

// By each of DeltaInputs, and by the two parameters of the decay.
struct DeltaGradients {
  Tensor heads;
  Tensor strengths;
  Tensor steps;
  RecurrentWeights decay;
};

// Of Backend::delta_rule, on whole sequences of `lengths`, one after another. All is on the host.
// The forward pass keeps no states, so this computes them again.
DeltaGradients delta_rule_gradient(const DeltaShape& shape, const RecurrentWeights& decay,
                                   const DeltaInputs& inputs, std::span<const int64_t> lengths,
                                   const Tensor& output_gradient, ThreadPool& threads);

// What each of its threads takes, for a sequence of that length.
int64_t delta_gradient_bytes(const DeltaShape& shape, int64_t length);

}  // namespace ingot
