#pragma once

// A ModelSpec as the manifest's `spec`. docs/format.md lists the keys.

#include "core/io/json.h"
#include "runtime/model/spec.h"

namespace ingot::runtime {

// Returns the lowest format version that holds the spec, whose form it has taken.
int write_spec(const ModelSpec& spec, Json& json);
ModelSpec read_spec(const Json& json);

}  // namespace ingot::runtime
