#pragma once

#include <cstdint>
#include <functional>

namespace ingot {

// Told now and then how much of a long job is done. It may be empty, and may throw to end the job.
using Progress = std::function<void(int64_t done, int64_t total)>;

}  // namespace ingot
