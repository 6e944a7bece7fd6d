#pragma once

#include <optional>

#include "runtime/interchange/import/compressed_config.h"
#include "runtime/interchange/import/stored_layer.h"

namespace ingot::importing {

// Takes the tensors of a compressed-tensors layer. A layer without weight_scale is left as it is.
std::optional<QuantizedLayer> read_compressed_layer(const CompressedConfig& config,
                                                    const runtime::LayerSpec& layer,
                                                    StoredLayer& stored, ThreadPool& threads);

// Whether a tensor holds the fixed grid of a quantized KV cache.
bool is_cache_scale(std::string_view name);

}  // namespace ingot::importing
