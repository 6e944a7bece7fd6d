#pragma once

#include <cstdlib>
#include <string_view>

namespace ingot::cuda::shim {

// Whether INGOT_SHIM_FAULT names this fault: "wrong_bulk_copy" or "hanging_graph". They let a test
// show that tools/gpu/run finds such faults, and goes on.
inline bool is_planted(std::string_view fault) {
  static const char* const kPlanted = std::getenv("INGOT_SHIM_FAULT");
  return kPlanted != nullptr && kPlanted == fault;
}

}  // namespace ingot::cuda::shim
