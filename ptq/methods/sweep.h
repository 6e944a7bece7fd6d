#pragma once

// GPTQ's rounding of a band of rows.
//
// With L the InputFactor, and E = W - quantized W, a layer's squared error is |E * L|^2. Column j
// of that product involves only columns j and later of E. So columns are rounded from the last to
// the first, each to cancel what the later ones left; no inverse of L is ever formed.

#include <cstdint>

#include "core/quant/quantizer.h"
#include "ptq/methods/input_factor.h"

namespace ingot::ptq {

// Rows are independent of each other, and this many fill the vectors.
inline constexpr int64_t kSweptRows = 64;

// Whether the sweep picks this grid's scales. When it comes to a group it then tries several, each
// with its own feedback, so the factor must keep each group's columns together.
bool picks_scales_in_sweep(const QuantSpec& spec);

// `weight` is up to kSweptRows rows, in any float type. `codes` is [rows, columns], and `grids`
// [rows, groups]: results if the sweep picks the scales, and otherwise given.
void sweep(const QuantSpec& spec, const InputFactor& factor, const Tensor& weight, int8_t* codes,
           Grid* grids, ThreadPool& threads);

}  // namespace ingot::ptq
