#pragma once

#include <cstdint>
#include <vector>

#include "core/tensor.h"

namespace ingot::qat {

// Sequences of one length, one after another. Each is read by itself, from position 0. A shorter
// record is followed by padding, whose targets are ignored.
struct Batch {
  int64_t length = 0;
  std::vector<int32_t> inputs;
  std::vector<int32_t> targets;  // The token after each input, or kIgnoredTarget.
  Tensor teacher_states;         // [inputs, width], if the teacher wrote the text.
};

// Sequences with nothing that a loss has no need of: each ends at its last target, and only the
// rows that have a target are listed for the head.
struct RaggedBatch {
  std::vector<int64_t> lengths;
  std::vector<int32_t> inputs;       // The sequences, one after another.
  std::vector<int32_t> scored_rows;  // Places in `inputs`, in rising order.
  std::vector<int32_t> targets;      // One for each scored row.
  Tensor teacher_states;             // [scored rows, width], if the teacher has read them already.
};

// Consecutive runs of the batch's sequences, each with at most `most_tokens` inputs or with a
// single sequence. A sequence without a target is left out.
std::vector<RaggedBatch> without_padding(const Batch& batch, int64_t most_tokens = INT64_MAX);

}  // namespace ingot::qat
