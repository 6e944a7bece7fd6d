#pragma once

// One linear layer, as the compressed-tensors library stores and describes it.
//
//   pack-quantized:  weight_packed, i32. Each holds 8 or 4 neighbouring codes, the first lowest, as
//                    code + 8 or code + 128. weight_shape holds the rows and columns.
//   int-quantized, float-quantized: weight, as plain i8 or E4M3.
//   nvfp4- and mxfp4-pack-quantized: weight_packed, u8, with the even column low.
//
// weight_scale has one entry for each group. NVFP4's are divided by weight_global_scale.

#include <optional>

#include "core/io/json.h"
#include "core/io/safetensors.h"
#include "core/quant/weight.h"

namespace ingot::exporting {

struct CompressedLayer {
  Json scheme;                      // An entry of config_groups, without its targets.
  std::optional<QuantSpec> inputs;  // The layer's own grid, if the scheme keeps it.
  StreamedTensors tensors;          // By the last part of their names.
};

// `weight` is packed, and outlives the result. `stored` is from stored_grids(). If the format
// cannot hold it, this fails with the nearest scheme. `row_divisor` divides the rows of all the
// model's layers that have whole blocks.
CompressedLayer compress_layer(const Weight& weight, const QuantSpec& stored,
                               const std::optional<QuantSpec>& inputs, int64_t row_divisor);

}  // namespace ingot::exporting
