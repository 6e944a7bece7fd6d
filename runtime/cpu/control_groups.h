#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace ingot::cpu {

// The folders of this process's control groups for a controller, such as "cpu" or "memory", of
// version 1 or 2, and of all the groups above them, since any may be the tightest. /proc and /sys
// are looked for under `root`.
std::vector<std::filesystem::path> control_groups(std::string_view controller,
                                                  const std::filesystem::path& root);

}  // namespace ingot::cpu
