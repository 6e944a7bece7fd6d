#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace ingot::hub {

// The files that a model.safetensors.index.json names. None of them leads out of its folder.
std::set<std::string> read_shard_names(const std::filesystem::path& index);

}  // namespace ingot::hub
