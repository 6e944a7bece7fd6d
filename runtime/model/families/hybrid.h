#pragma once

// What the families share in which only some blocks attend.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/model/family.h"

namespace ingot::runtime {

inline constexpr const char* kFullAttention = "full_attention";
inline constexpr const char* kSlidingAttention = "sliding_attention";

// One for each block: from the config's layer_types, or else from `usual`. Each is one of `known`.
std::vector<std::string> read_layer_types(const Config& config, int64_t layers,
                                          std::span<const std::string_view> known,
                                          const std::function<const char*(int64_t block)>& usual);
// The inverse, where `recurrent` is the type of the blocks that do not attend.
void write_layer_types(const ModelSpec& spec, const char* recurrent, ConfigWriter& config);

// Gives tensors Ingot's ends of their names, and a convolution's weight its two dimensions.
TensorMap in_own_form(TensorMap tensors, std::span<const StoredEnd> ends);

}  // namespace ingot::runtime
