#pragma once

#include <sys/mman.h>

#include <cstddef>

namespace ingot {

// Whether the process could take this much more memory now. It is asked before running code of
// other libraries that would crash on a failed allocation. No page is touched.
inline bool has_headroom(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages != MAP_FAILED && munmap(pages, bytes) == 0;
}

}  // namespace ingot
