#pragma once

#include <cstdint>
#include <vector>

namespace ingot::cpu {

// Makes room in a buffer that is kept between calls, usually a thread_local one.
template <class T>
T* at_least(std::vector<T>& buffer, int64_t count) {
  if (std::ssize(buffer) < count) buffer.resize(count);
  return buffer.data();
}

}  // namespace ingot::cpu
