#pragma once

#include "ptq/job/request.h"
#include "ptq/recipe.pb.h"

namespace ingot::ptq {

// `base`, then the recipe file, then the choice; and the result of `check` on that.
Recipe checked_recipe(const RecipeChoice& choice, Recipe (*check)(Recipe), Recipe base = {});

// Whether it names no recipe, budget or grids.
bool leaves_grids_open(const RecipeChoice& choice);

}  // namespace ingot::ptq
