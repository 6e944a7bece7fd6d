// Whether a model's values are ones that it can run with. Each check releases the mapped pages that
// it has read.

#pragma once

#include <span>

#include "runtime/model/model_data.h"

namespace ingot::runtime {

// For a weight on the host.
bool is_finite(const Weight& weight);

// Fails, naming the tensor, if one differs from its checksum or holds a NaN or an infinity.
void check_values(const ModelData& model);

// Whether no input can make any block's keys or values too large for a cache of f16.
bool fits_f16_cache(const ModelData& model);
// Fails with kNumeric, naming the layer, if that is not so in a block whose cache is f16.
// `kv_types` is as ModelInfo's.
void check_cache_range(const ModelData& model, std::span<const DType> kv_types);

// For logits that are not finite: fails with kNumeric, and with the cause if those checks find one.
[[noreturn]] void fail_on_logits_of(const ModelData& model);

}  // namespace ingot::runtime
