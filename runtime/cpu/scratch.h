#pragma once

#include <cstdint>
#include <vector>

#include "core/per_thread.h"

namespace ingot::cpu {

// Makes room in a buffer that is kept between calls, usually a per_thread one.
template <class T>
T* at_least(std::vector<T>& buffer, int64_t count) {
  if (std::ssize(buffer) < count) buffer.resize(count);
  return buffer.data();
}

// The same for numbers that are read as vectors, which should not straddle cache lines.
template <class T>
T* aligned_at_least(std::vector<T>& buffer, int64_t count) {
  constexpr uintptr_t kLine = 64;
  T* first = at_least(buffer, count + kLine / sizeof(T));
  const uintptr_t skipped = -reinterpret_cast<uintptr_t>(first) % kLine / sizeof(T);
  return first + skipped;
}

}  // namespace ingot::cpu
