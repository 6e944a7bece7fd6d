#include "runtime/cpu/lanes.h"

#include <utility>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot::cpu {
namespace {

// A piece is this share of what its lane has left. A thread with that share of the others' speed
// then ends its first piece no later than they end their lanes.
constexpr int64_t kPiecesLeft = 4;

}  // namespace

Lanes::Lanes(int64_t count, int threads, Sizes sizes)
    : sizes_(sizes),
      threads_(static_cast<int>(std::clamp<int64_t>(count / sizes.fewest, 1, threads))),
      count_(std::min(threads_, kMostLanes)) {
  require(std::in_range<int32_t>(count), "{} items are too many to share out", count);
  const auto start_of = [&](int lane) { return static_cast<int32_t>(lane * count / count_); };
  for (int lane = 0; lane < count_; ++lane)
    lanes_[lane].rest = {start_of(lane), start_of(lane + 1)};
}

Lanes::Piece Lanes::take(int thread) {
  for (int turn = 0; turn < count_; ++turn) {
    const std::atomic_ref shared(lanes_[(thread + turn) % count_].rest);
    for (Rest rest = shared.load(std::memory_order_relaxed); rest.begin < rest.end;) {
      const int64_t left = rest.end - rest.begin;
      const auto size = static_cast<int32_t>(
          std::min({std::max(ceil_div(left, kPiecesLeft), sizes_.fewest), sizes_.most, left}));
      const Rest taken =
          turn == 0 ? Rest{rest.begin, rest.begin + size} : Rest{rest.end - size, rest.end};
      const Rest kept = turn == 0 ? Rest{taken.end, rest.end} : Rest{rest.begin, taken.begin};
      if (shared.compare_exchange_weak(rest, kept, std::memory_order_relaxed))
        return {taken.begin, taken.end};
    }
  }
  return {};
}

}  // namespace ingot::cpu
