#pragma once

#include <span>

#include "core/backend.h"
#include "runtime/cpu/isa.h"

namespace ingot::cpu {

// Backend::attention.
void attention(Isa isa, ThreadPool& threads, const AttentionShape& shape, const Tensor& queries,
               const Tensor& keys, const Tensor& values, std::span<const SequenceRows> sequences,
               Tensor& output);

// Backend::attend_within.
void attend_within(Isa isa, ThreadPool& threads, const AttentionShape& shape,
                   const TextsToAttend& texts, Tensor& output);

}  // namespace ingot::cpu
