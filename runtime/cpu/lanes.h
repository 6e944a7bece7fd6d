#pragma once

// Shares a range of items among threads whose speeds may differ.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "core/thread_pool.h"

namespace ingot::cpu {

// Each thread starts with an equal lane of consecutive items, and takes pieces from its front, so
// that it reads memory in one stream. The pieces shrink as the lane does, and a thread that has
// finished takes them from the back of other lanes. So all end together, with few hand-overs.
class Lanes {
 public:
  struct Piece {
    int64_t begin = 0;
    int64_t end = 0;
  };
  // Of a piece, in items. A lane's last piece may be smaller.
  struct Sizes {
    int64_t fewest = 1;
    int64_t most = INT32_MAX;
  };

  Lanes(int64_t count, int threads, Sizes sizes);

  // How many threads have work. Fewer take part where each would have less than a piece.
  int threads() const { return threads_; }
  // The thread's next piece, which is empty if none is left. Threads may call this at once.
  Piece take(int thread);

 private:
  static constexpr int kMostLanes = 64;

  struct Rest {
    int32_t begin;
    int32_t end;
  };
  struct alignas(64) Lane {
    Rest rest;
  };

  Sizes sizes_;
  int threads_;
  int count_;
  std::array<Lane, kMostLanes> lanes_;
};

// Calls task(begin, end) on pieces that cover [0, count).
template <class Task>
void for_each_piece(ThreadPool& threads, int64_t count, Lanes::Sizes sizes, const Task& task) {
  Lanes lanes(count, threads.size(), sizes);
  threads.for_each(lanes.threads(), [&](int64_t thread) {
    for (Lanes::Piece piece; (piece = lanes.take(static_cast<int>(thread))).end > 0;)
      task(piece.begin, piece.end);
  });
}

}  // namespace ingot::cpu
