#pragma once

// From what a user names to models, recipes and tokens.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/io/text_file.h"
#include "ptq/recipe.pb.h"
#include "runtime/model.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

// A local path, if there is one of that name; else the download of a hub id.
std::filesystem::path locate_model(const std::string& name);

// A checkpoint is converted. `dtype` converts a float model's matrices; a quantized one ignores it.
runtime::Model load_model(const std::filesystem::path& path, ThreadPool& threads,
                          std::optional<DType> dtype = std::nullopt);
// Refuses a checkpoint and a quantized model.
runtime::Model load_float_model(const std::filesystem::path& path);
// Needs no weights, and downloads none.
runtime::Tokenizer load_tokenizer(const std::string& name);

std::vector<int32_t> read_tokens(const runtime::Tokenizer& tokenizer, const std::string& path,
                                 TextMode mode);
// For training or scoring: fails unless the file holds text of at least `minimum` tokens.
std::vector<int32_t> read_data(const runtime::Model& model, const std::string& path,
                               int64_t minimum);

// `base`, then the recipe file, then the flags. The result names its preset and group size.
ptq::Recipe resolve_recipe(const RecipeFlags& flags, ptq::Recipe base = {});

}  // namespace ingot::cli
