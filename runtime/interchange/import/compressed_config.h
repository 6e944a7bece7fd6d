#pragma once

// The quantization_config of a compressed-tensors folder.

#include <optional>
#include <string>
#include <vector>

#include "core/io/json.h"
#include "core/quant/scheme.h"
#include "runtime/model/graph.h"

namespace ingot::importing {

struct CompressedGroup {
  std::vector<std::string> targets;
  QuantSpec weights;
  bool symmetric_weights;
  // One that is_calibrated() still lacks its tensor_scale, which each layer stores.
  std::optional<QuantSpec> inputs;
  std::optional<QuantSpec> outputs;
};

struct CompressedConfig {
  // Refuses by name what Ingot cannot hold or run.
  explicit CompressedConfig(const Json& json);

  // Null if the layer is in none, or is ignored.
  const CompressedGroup* group_of(const runtime::LayerSpec& layer) const;

  std::vector<CompressedGroup> groups;
  std::vector<std::string> ignored;
  std::optional<DType> kv_type;
  std::string status;  // Its quantization_status.
};

}  // namespace ingot::importing
