#pragma once

// Layers as torchao leaves them, in the checkpoints of ExecuTorch and torchtune.

#include <optional>

#include "runtime/interchange/import/stored_layer.h"

namespace ingot::importing {

// Takes an i8 `weight`, its `scales` and any `zeros`. A layer without scales is left as it is.
std::optional<QuantizedLayer> read_torchao_layer(const runtime::LayerSpec& layer,
                                                 StoredLayer& stored, ThreadPool& threads);

// What torchao's 8da4w QAT makes of a float weight when it converts.
QuantizedLayer convert_8da4w(const Tensor& weight, int group_size, ThreadPool& threads);

}  // namespace ingot::importing
