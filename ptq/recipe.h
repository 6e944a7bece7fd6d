#pragma once

#include <filesystem>

#include "core/quant/scheme.h"
#include "ptq/recipe.pb.h"

namespace ingot::ptq {

// Reads JSON if the text opens with a brace, and protobuf text otherwise.
Recipe read_recipe(const std::filesystem::path& path);

// Fails on a preset, group size or method that Ingot lacks.
Scheme scheme_of(const Recipe& recipe);

}  // namespace ingot::ptq
