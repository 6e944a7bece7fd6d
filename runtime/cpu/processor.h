#pragma once

// The facts about this machine's processor that kernels take their tiles and their fetching from.
// They change the speed, and never a result.

#include <cstdint>

#include "runtime/cpu/integer_kernel.h"

namespace ingot::cpu {

struct Processor {
  int64_t first_level_bytes;  // Of one core's data cache.
  Fetching fetching;          // The streams share its bytes_ahead.
  int64_t streams;            // How many a core reads memory fastest in.
};

const Processor& this_processor();

}  // namespace ingot::cpu
