#pragma once

// A recipe, resolved against one model.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ptq/methods/method.h"
#include "ptq/observer.h"
#include "ptq/recipe.pb.h"
#include "runtime/model/graph.h"

namespace ingot::ptq {

// What has no grid stays in float.
struct LayerPlan {
  std::optional<QuantSpec> weights;
  std::optional<QuantSpec> inputs;
  std::optional<QuantSpec> outputs;
  bool is_pinned = false;  // Whether one of the recipe's `rules` sets its weights.

  bool calibrates_inputs() const { return inputs && inputs->is_calibrated(); }
  bool calibrates_outputs() const { return outputs && outputs->is_calibrated(); }
};

struct Plan {
  Recipe recipe;  // With its defaults spelled out.
  std::string name;
  const Method* method = nullptr;
  RangeRule range_rule;
  std::map<std::string, LayerPlan> layers;  // The embedding, every linear layer and the head.
  std::vector<DType> kv_types;              // For each block.
  // Whether a tied head and embedding get different grids, and so are stored apart.
  bool unties_head = false;
  bool has_one_table = false;  // Whether they are tied, and stay so.

  // Whether it needs text or saved statistics, and whether nothing but text will do.
  bool needs_calibration() const { return needs_text() || needs_statistics(); }
  bool needs_statistics() const;
  bool needs_text() const { return method->needs_moment; }
};

inline bool has_budget(const Recipe& recipe) { return recipe.size() != 0 || recipe.bits() != 0; }
inline bool awaits_mix(const Recipe& recipe) { return has_budget(recipe) && recipe.mix().empty(); }
inline bool is_for_gguf(const Recipe& recipe) { return recipe.target() == "gguf"; }

// Spells out a recipe's defaults, and fails on any value that is wrong whatever the model.
Recipe resolved(Recipe recipe);

// Also fails on a rule that matches nothing.
Plan plan_of(const Recipe& recipe, const runtime::ModelSpec& spec);

// The same grids for weights, by plain rounding, which takes no text.
Plan weights_alone(Plan plan);

}  // namespace ingot::ptq
