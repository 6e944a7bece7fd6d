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

}  // namespace ingot::cpu
