#pragma once

// Moves codes and scales into ggml's blocks. Nothing is rounded: ggml's own quantizer would fit a
// new grid to the values, and undo their training.
//
//   Q4_0:  an f16 scale, then 16 bytes. Byte j holds code j + 8 low, and code (j + 16) + 8 high.
//   Q8_0:  an f16 scale, then 32 signed bytes. -128 becomes -127: ggml's quantizer never writes it,
//          and kernels that move signs between operands get it wrong.
//   MXFP4: an E8M0 scale, then 16 bytes of E2M1 codes, in Q4_0's order.
//   NVFP4: four E4M3 scales, then 8 bytes for each: code j low, and code j + 8 high. The tensor's
//          own scale is stored apart.

#include "core/quant/weight.h"
#include "runtime/interchange/export/gguf_file.h"
#include "runtime/interchange/export/rows.h"

namespace ingot::exporting {

inline constexpr GgmlType kGgmlF32 = {0, 0, 1, 4};
inline constexpr GgmlType kGgmlF16 = {1, 1, 1, 2};
inline constexpr GgmlType kGgmlBf16 = {30, 32, 1, 2};
inline constexpr GgmlType kGgmlQ4 = {2, 2, 32, 18};
inline constexpr GgmlType kGgmlQ8 = {8, 7, 32, 34};
inline constexpr GgmlType kGgmlMxfp4 = {39, 38, 32, 17};
inline constexpr GgmlType kGgmlNvfp4 = {40, 39, 64, 36};

// The type that holds this matrix exactly. If there is none, it fails with the nearest scheme.
const GgmlType& ggml_type_for(const Weight& matrix);

// How many of its codes the type changes.
int64_t count_moved_codes(const Weight& weight, const GgmlType& type);

// `type` is ggml_type_for(weight), or F32. The weight outlives the encoder.
RowEncoder ggml_rows(const Weight& weight, const GgmlType& type);

}  // namespace ingot::exporting
