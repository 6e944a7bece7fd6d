#pragma once

// The choices of a run that a checkpoint stores by name.

#include <cstdint>

#include "core/names.h"

namespace ingot::qat {

enum class Loss : uint8_t {
  kKl,            // Distillation: the KL divergence from the float model.
  kCrossEntropy,  // Learns the data.
};

// What a run changes: everything, only scales and norms, or LoRA's adapters.
enum class Train : uint8_t { kAll, kScales, kLora };

enum class Optimizer : uint8_t { kAdamW, kLean };  // See AdamWOptions::is_lean.

inline constexpr Names<Optimizer, 2> kOptimizerNames = {
    {{Optimizer::kAdamW, "adamw"}, {Optimizer::kLean, "lean"}}};
inline constexpr Names<Loss, 2> kLossNames = {{{Loss::kKl, "kl"}, {Loss::kCrossEntropy, "ce"}}};
inline constexpr Names<Train, 3> kTrainNames = {
    {{Train::kAll, "all"}, {Train::kScales, "scales"}, {Train::kLora, "lora"}}};

}  // namespace ingot::qat
