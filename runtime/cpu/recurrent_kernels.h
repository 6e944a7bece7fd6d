#pragma once

// Backend's operations of the same names.

#include <span>

#include "core/backend.h"
#include "runtime/cpu/isa.h"

namespace ingot::cpu {

void convolve(Isa isa, ThreadPool& threads, const RecurrentWeights& weights, const Tensor& input,
              std::span<const SequenceRows> sequences, Tensor& output);
void delta_rule(Isa isa, ThreadPool& threads, const DeltaShape& shape,
                const RecurrentWeights& decay, const DeltaInputs& inputs,
                std::span<const SequenceRows> sequences, Tensor& output);
void gate(Isa isa, ThreadPool& threads, Gating gating, const Tensor& gates, Tensor& values);

}  // namespace ingot::cpu
