#pragma once

// Training data. A step's batch follows from the seed and the step's number alone, so a resumed run
// sees what an unbroken one would.

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/cluster/communicator.h"
#include "qat/teacher.h"

namespace ingot::qat {

using BatchSource = std::function<Batch(int64_t step)>;

struct BatchOptions {
  int64_t sequences;
  int64_t length;
  uint64_t seed;
  // They are dealt the sequences in turn, and each one's batches hold only its own.
  std::shared_ptr<Communicator> ranks = alone();

  // Sequences count from the start of the first batch.
  bool is_own(int64_t sequence) const { return sequence % ranks->size() == ranks->rank(); }
};

// Consecutive windows of a text, in a new order on each pass. A text shorter than one window gives
// shorter sequences.
BatchSource text_batches(std::vector<int32_t> tokens, const BatchOptions& options);

// Text that the teacher writes, for several steps at a time. The teacher must outlive the source.
BatchSource teacher_batches(Teacher& teacher, const BatchOptions& options, Progress progress = {});

// Takes `share` of its batches from `second`, evenly spread, and each source's in their order.
BatchSource mixed_batches(BatchSource first, BatchSource second, double share);

// How many of the first `batches` of those come from `second`.
int64_t count_of_second(int64_t batches, double share);

}  // namespace ingot::qat
