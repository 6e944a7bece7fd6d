#pragma once

#include "runtime/model/config.h"
#include "runtime/model/spec.h"

namespace ingot::runtime {

// From either spelling: transformers 4 writes rope_theta beside rope_scaling, and 5 writes
// everything inside rope_parameters. YaRN also raises `max_positions` to the stretched context,
// which its configs often leave as it was.
RopeSpec read_rope(const Config& config, float default_theta, int64_t& max_positions);

// In both spellings.
void write_rope(const RopeSpec& rope, ConfigWriter& config);

}  // namespace ingot::runtime
