#pragma once

// Backend's operations of the same names.

#include <span>

#include "core/backend.h"
#include "runtime/cuda/gpu.h"

namespace ingot::cuda {

void convolve(Gpu& gpu, const RecurrentWeights& weights, const Tensor& input,
              std::span<const SequenceRows> sequences, Tensor& output);
void delta_rule(Gpu& gpu, const DeltaShape& shape, const RecurrentWeights& decay,
                const DeltaInputs& inputs, std::span<const SequenceRows> sequences, Tensor& output);
void slice(Gpu& gpu, const ColumnSlice& columns, const Tensor& input, Tensor& output);
void gate(Gpu& gpu, Gating gating, const Tensor& gates, Tensor& values);

}  // namespace ingot::cuda
