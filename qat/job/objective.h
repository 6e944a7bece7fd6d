#pragma once

#include <cstdint>
#include <functional>

#include "qat/micro_batch.h"
#include "runtime/model.h"

namespace ingot::qat {

// What a run's steps learn from and are judged on, whatever the kind of model. Every rank makes the
// same calls, and gets its own share.
struct Objective {
  MicroBatchSource batches;
  std::function<MicroBatches()> validation;  // Empty if nothing is held out.
  // For DivergenceCheck, once the gradients of that step are computed.
  std::function<MicroBatches(int64_t step)> fixed_text;
  // Training on this many tokens takes as long as the closing table does.
  std::function<double()> closing_tokens;
  // Whether the second model is further from the teacher. Only rank 0 calls it, and it cannot be
  // stopped. It is empty unless the run distils, and holds something out.
  std::function<bool(const runtime::Model& start, const runtime::Model& trained)> is_further;
};

}  // namespace ingot::qat
