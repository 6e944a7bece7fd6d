#pragma once

#include <span>
#include <string>

#include "runtime/cuda/row_operations.h"

namespace ingot::cuda {

// Backend::linear, within Operands::of(). Only layers for which can_add_to_output() holds may be
// asked to add their results to their outputs.
void linear(Gpu& gpu, Operands& operands, const LazyRows& input,
            std::span<const Projection> projections, bool adds_to_output = false);
bool can_add_to_output(const LinearWeights& layer);

std::string linear_kernel_name(const LinearWeights& layer, int64_t rows);

}  // namespace ingot::cuda
