#pragma once

#include <span>

#include "core/backend.h"
#include "runtime/cuda/gpu.h"

namespace ingot::cuda {

// Backend::rotate_and_attend. It changes none of its inputs.
void attention(Gpu& gpu, const Tensor& rotations, const AttentionShape& shape,
               const Tensor& queries, const Tensor& keys, const Tensor& values,
               std::span<const SequenceRows> sequences, Tensor& output);

// Fails on heads that the kernels cannot take.
void check_heads(const AttentionShape& shape);
// As kernels take it, for whom no window is a very wide one.
int window_of(const AttentionShape& shape);

}  // namespace ingot::cuda
