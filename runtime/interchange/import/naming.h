#pragma once

// From the names and row orders of Meta and torchtune to those of Hugging Face.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"

namespace ingot::importing {

enum class Naming : uint8_t { kHuggingFace, kMeta, kTorchtune };

// A tensor's name in the model itself. Whatever comes before one of a model's outermost layers,
// such as "base_model.model." or "_orig_mod.module.", gives way to the prefix that transformers has
// there. PyTorch's wrappers of inner layers go too.
std::string unwrapped(std::string_view name);

// Whether it belongs to a tower for images, or to the value head that reinforcement learning trains
// beside a language model.
bool is_beside_the_model(std::string_view name);

// Unwraps each name, drops those tensors, and turns torchao's tensor subclass into NAME.weight,
// NAME.scales and NAME.zeros.
TensorMap unwrapped(TensorMap tensors);

// A layer's unwrapped name, and then those that it may have in a multimodal checkpoint or in
// transformers.
std::vector<std::string> spellings_of(std::string_view layer);

// Of unwrapped tensors.
Naming naming_of(const TensorMap& tensors);

// A layer's tensors keep their last part, such as .scales. Unknown names stay as they are.
TensorMap renamed(TensorMap tensors, Naming naming);

// Meta's RoPE turns adjacent pairs of a head, and ours pairs its two halves. This reorders the rows
// of a query's or key's weight, scales, bias or gain to suit.
Tensor with_pairs_split(const Tensor& tensor, int64_t head_size);

}  // namespace ingot::importing
