#pragma once

// The keys of a config.json that transformers reads outside a family's own code.

#include "runtime/model/config.h"
#include "runtime/model/spec.h"

namespace ingot::runtime {

// Refuses by name those that make the model something other than its family's: for a decoder, its
// causal model.
void check_common_keys(const Config& config, const ModelSpec& spec);

// For a model whose attention has no window. Unless layer_types rules it out, transformers' cache
// still keeps only as many positions as sliding_window or attention_chunk_size says, so the model
// generates with a window, but scores and trains without. Refuses such a key if it can take effect.
void check_cache_windows(const Config& config, const ModelSpec& spec);

}  // namespace ingot::runtime
