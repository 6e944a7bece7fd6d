#pragma once

// Attention on one thread. attention.cc shares out the tasks.

#include <cstdint>

#include "core/backend.h"
#include "runtime/cpu/isa.h"

namespace ingot::cpu {

// Positions that share a softmax. The scores of a few queries over them fit the first-level cache.
inline constexpr int64_t kSegment = 256;

// Views a query's attention over some positions, before it is normalized.
struct Partial {
  float* sums;     // The weighted values.
  int64_t padded;  // The length of a value in the cache.

  static int64_t floats(int64_t padded) { return padded + 16; }
  float& largest() const { return sums[padded]; }    // The score that has the weight 1.
  float& total() const { return sums[padded + 1]; }  // Of the weights.
};

// The queries of some rows that one key head serves, row after row. Their keys and values are
// stored already. If the shape sees ahead, the rows are a whole text.
struct AttentionTask {
  AttentionShape shape;
  SequenceRows rows;
  int64_t kv_head;
  const float* queries;  // The whole matrix, as is the output.
  float* output;
  // If not null, the task covers only `segment`, and writes a Partial for each query here.
  float* partials = nullptr;
  int64_t segment = 0;
  // If not null, the rows of TextsToAttend::distance_bias for this task's query heads.
  const float* distance_bias = nullptr;
  int64_t reach = 0;

  int64_t group() const { return shape.heads / shape.kv_heads; }
  int64_t query_count() const { return rows.rows * group(); }
  int64_t position_of(int64_t query) const { return rows.first_position + query / group(); }
  int64_t offset_of(int64_t query) const {
    const int64_t row = rows.first_row + query / group();
    return (row * shape.heads + kv_head * group() + query % group()) * shape.head_size;
  }
};

struct AttentionKernels {
  void (*attend)(const AttentionTask& task);
  // Writes the output from the partials of consecutive segments, which lie `stride` floats apart.
  void (*merge_segments)(const AttentionTask& first, int64_t segments, int64_t stride);
};

AttentionKernels attention_kernels(Isa isa);

}  // namespace ingot::cpu
