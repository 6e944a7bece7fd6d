#pragma once

#include <filesystem>
#include <string>

#include "ptq/recipe.pb.h"

namespace ingot::ptq {

// Reads JSON if the text opens with a brace, and protobuf text otherwise.
Recipe parse_recipe(const std::string& text);
Recipe read_recipe(const std::filesystem::path& path);

// As protobuf text.
std::string to_text(const Recipe& recipe);

}  // namespace ingot::ptq
