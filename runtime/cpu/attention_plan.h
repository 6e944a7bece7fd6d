#pragma once

// How a call of attention is cut into tasks. No cut changes a result.

#include <cstdint>

namespace ingot::cpu {

struct AttentionPlan {
  enum class Cut : uint8_t {
    kHeads,     // A task is a key head.
    kRows,      // A task is `rows_per_task` rows of a key head.
    kSegments,  // For decoding a long text with too few key heads to keep the threads busy.
  };
  struct Rows {
    int64_t head;
    int64_t first;
  };

  // `heads` counts the key heads of all sequences. The next two are the most that any sequence has.
  AttentionPlan(int64_t heads, int64_t rows, int64_t segments, int threads);

  // For kRows. A head's last rows see the most positions, so they go first.
  Rows rows_of(int64_t task) const {
    return {task / parts, (parts - 1 - task % parts) * rows_per_task};
  }

  Cut cut = Cut::kHeads;
  int64_t parts = 1;  // The tasks of each head.
  int64_t rows_per_task = 0;
};

}  // namespace ingot::cpu
