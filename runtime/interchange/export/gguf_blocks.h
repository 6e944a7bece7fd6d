#pragma once

// Which of ggml's types holds a weight exactly, and its rows in that type.

#include "core/quant/weight.h"
#include "runtime/interchange/export/rows.h"
#include "runtime/interchange/gguf/blocks.h"

namespace ingot::exporting {

// The type for this matrix's grid and width. If there is none, it fails with the nearest scheme.
const gguf::Type& ggml_type_for(const Weight& matrix);

// Fails likewise unless that type holds each of the matrix's scales.
void check_scales(const Weight& matrix);

// How many of its codes that type changes.
int64_t count_moved_codes(const Weight& matrix);

// `type` is ggml_type_for(weight), or F32. The weight outlives the encoder.
RowEncoder ggml_rows(const Weight& weight, const gguf::Type& type);

}  // namespace ingot::exporting
