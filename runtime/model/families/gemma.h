#pragma once

#include "runtime/model/family.h"

namespace ingot::runtime {

// Gemma's post_attention_layernorm is not the layer that Llama gives that name.
inline constexpr auto kGemmaNames = std::to_array<StoredName>({
    {"post_attention_layernorm", {&BlockNames::attention_output_norm}},
    {"pre_feedforward_layernorm", {&BlockNames::mlp_norm}},
    {"post_feedforward_layernorm", {&BlockNames::mlp_output_norm}},
});

}  // namespace ingot::runtime
