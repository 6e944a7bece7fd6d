#pragma once

#include "runtime/model/config.h"
#include "runtime/model/spec.h"

namespace ingot::runtime {

// The keys that only some families apply. Any other refuses them.
struct RopeDialect {
  // partial_rotary_factor, and longrope as the only scaling, which "su" and "yarn" then also mean.
  bool is_phi = false;
  bool has_growth = false;  // llama_4_scaling_beta
  // If it is not 1, the family takes partial_rotary_factor too, and this is its default.
  double usual_share = 1;
  bool has_axes = false;  // The keys of an image's three axes, which do nothing to a text.
  // partial_rotary_factor is the share of the pairs that turn, as the type "proportional" has it.
  // It means that under "default" too, and no other type is taken.
  bool is_proportional = false;

  bool is_partial() const { return is_phi || usual_share != 1; }
};

// From either spelling: transformers 4 writes rope_theta beside rope_scaling, and 5 writes
// everything inside rope_parameters. YaRN also raises `max_positions` to the stretched context,
// which its configs often leave as it was.
RopeSpec read_rope(const Config& config, float default_theta, int64_t head_size,
                   int64_t& max_positions, RopeDialect dialect = {});

// In both spellings.
void write_rope(const RopeSpec& rope, int64_t head_size, ConfigWriter& config,
                RopeDialect dialect = {});
// What that writes as rope_parameters.
Json rope_parameters(const RopeSpec& rope, int64_t head_size, RopeDialect dialect = {});

}  // namespace ingot::runtime
