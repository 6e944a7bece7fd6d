#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace ingot {

// Takes the next piece of something that is being written. It keeps no view of the bytes.
using ByteSink = std::function<void(std::span<const std::byte> bytes)>;

}  // namespace ingot
