#pragma once

#include <cstdint>

#include "core/autograd/modules.h"
#include "qat/language_model.h"

namespace ingot::qat {

inline constexpr int64_t kDefaultLoraRank = 16;

// Freezes a prepared network, and gives each linear layer two adapters to train; a language model's
// head gets none, nor does a layer that is tied to an embedding. What the layer rounds is its
// weight plus their product, so converting merges them and changes no code. That product starts as
// zero.
void add_lora(Module& prepared, int64_t rank = kDefaultLoraRank, uint64_t seed = 0);

// The same for a language model that was prepared from a start, except that the adapters stay apart
// from the weights. It converts to that start with runtime::Model::with_adapter().
void add_adapter(LanguageModel& prepared, int64_t rank = kDefaultLoraRank, uint64_t seed = 0);

}  // namespace ingot::qat
