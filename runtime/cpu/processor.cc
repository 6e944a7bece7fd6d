#include "runtime/cpu/processor.h"

#include <unistd.h>

#include <algorithm>

namespace ingot::cpu {
namespace {

// For where the system does not know.
constexpr int64_t kSmallestCache = 32 << 10;

bool is_amd() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

// AMD's cores read memory fastest with non-temporal fetches. Those land in the first-level cache,
// so the larger one of a Zen 5 lets them run further ahead. Intel's have too few buffers there.
Fetching fetching_for(int64_t first_level_bytes) {
  if (!is_amd()) return {.passes_caches = false, .bytes_ahead = 8192, .scales_ahead = 2048};
  return {.passes_caches = true,
          .bytes_ahead = first_level_bytes > kSmallestCache ? 8192 : 2560,
          .scales_ahead = 2048};
}

}  // namespace

const Processor& this_processor() {
  static const Processor kProcessor = [] {
    const int64_t bytes = std::max<int64_t>(sysconf(_SC_LEVEL1_DCACHE_SIZE), kSmallestCache);
    return Processor{bytes, fetching_for(bytes)};
  }();
  return kProcessor;
}

}  // namespace ingot::cpu
