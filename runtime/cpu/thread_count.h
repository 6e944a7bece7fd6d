#pragma once

#include <filesystem>

namespace ingot::cpu {

// One for each physical core that this process may run on, within its container's CPU limit.
int default_thread_count();

// As many of `cores` as this process's control groups, of version 1 or 2, give whole time for, and
// at least one. /proc and /sys are looked for under `root`.
int within_cpu_limit(int cores, const std::filesystem::path& root = "/");

}  // namespace ingot::cpu
