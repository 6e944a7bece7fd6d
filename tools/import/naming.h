#pragma once

// From the names and row orders of Meta and torchtune to those of Hugging Face.

#include <cstdint>

#include "core/tensor.h"

namespace ingot::importing {

enum class Naming : uint8_t { kHuggingFace, kMeta, kTorchtune };

// Removes what PyTorch's wrappers for compiling, sharding and recomputing add to names, and turns
// torchao's tensor subclass into NAME.weight, NAME.scales and NAME.zeros.
TensorMap unwrapped(TensorMap tensors);

Naming naming_of(const TensorMap& tensors);

// A layer's tensors keep their last part, such as .scales. Unknown names stay as they are.
TensorMap renamed(TensorMap tensors, Naming naming);

// Meta's RoPE turns adjacent pairs of a head, and ours pairs its two halves. This reorders the rows
// of a query's or key's weight, scales, bias or gain to suit.
Tensor with_pairs_split(const Tensor& tensor, int64_t head_size);

}  // namespace ingot::importing
