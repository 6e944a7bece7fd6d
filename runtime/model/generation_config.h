#pragma once

#include <filesystem>

#include "core/io/json.h"
#include "runtime/model/model_data.h"

namespace ingot::runtime {

// From a generation_config.json, or from a config.json, which older models keep the settings in.
// As in transformers, the settings replace all that `defaults` had. Start and stop tokens that the
// file leaves out stay as they are.
void read_generation(const Json& json, GenerationDefaults& defaults);
// The same for the generation_config.json in a folder. False if it has none.
bool read_generation_config(const std::filesystem::path& folder, GenerationDefaults& defaults);

}  // namespace ingot::runtime
