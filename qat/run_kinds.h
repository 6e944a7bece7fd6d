#pragma once

// The choices of a run that a checkpoint stores by name.

#include <cstdint>

#include "core/names.h"

namespace ingot::qat {

enum class Loss : uint8_t {
  kKl,            // Distillation: the KL divergence from the float model.
  kCrossEntropy,  // Learns the data.
};

// What a run changes: everything, only scales and norms, LoRA's adapters that are merged into the
// weights, or such as stay apart from a frozen start.
enum class Train : uint8_t { kAll, kScales, kLora, kAdapter };

inline bool keeps_codes(Train train) { return train == Train::kScales || train == Train::kAdapter; }
inline bool has_low_rank(Train train) { return train == Train::kLora || train == Train::kAdapter; }

enum class Optimizer : uint8_t { kAdamW, kLean };  // See AdamWOptions::is_lean.

inline constexpr Names<Optimizer, 2> kOptimizerNames = {
    {{Optimizer::kAdamW, "adamw"}, {Optimizer::kLean, "lean"}}};
inline constexpr Names<Loss, 2> kLossNames = {{{Loss::kKl, "kl"}, {Loss::kCrossEntropy, "ce"}}};
inline constexpr Names<Train, 4> kTrainNames = {{{Train::kAll, "all"},
                                                 {Train::kScales, "scales"},
                                                 {Train::kLora, "lora"},
                                                 {Train::kAdapter, "adapter"}}};

}  // namespace ingot::qat
