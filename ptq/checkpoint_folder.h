#pragma once

// How to know a folder that `qat --checkpoint` wrote, which no job takes for its float model.

#include <filesystem>

namespace ingot::ptq {

inline std::filesystem::path checkpoint_file(const std::filesystem::path& folder) {
  return folder / "checkpoint.safetensors";
}

inline bool is_checkpoint(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::exists(checkpoint_file(folder), ignored);
}

}  // namespace ingot::ptq
