#pragma once

// What the host and the kernels share. A kernel takes one struct, which its header declares along
// with the grid that it expects. Every pointer in such a struct is a device address.

#include <cstdint>

namespace ingot::cuda {

inline constexpr int kWarpSize = 32;
// A thread of a kernel that walks rows takes this many consecutive values.
inline constexpr int kOctet = 8;

template <class Arguments>
struct Kernel {
  const void* entry;
};

}  // namespace ingot::cuda
