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
Processor processor_with(int64_t first_level_bytes) {
  if (!is_amd()) return {first_level_bytes, {.passes_caches = false, .bytes_ahead = 8192}, 1};
  if (first_level_bytes > kSmallestCache)
    return {first_level_bytes, {.passes_caches = true, .bytes_ahead = 8192}, 1};
  return {first_level_bytes, {.passes_caches = true, .bytes_ahead = 2560}, 2};
}

}  // namespace

const Processor& this_processor() {
  static const Processor kProcessor =
      processor_with(std::max<int64_t>(sysconf(_SC_LEVEL1_DCACHE_SIZE), kSmallestCache));
  return kProcessor;
}

}  // namespace ingot::cpu
