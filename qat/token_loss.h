#pragma once

// A language model's loss, on each token that has a target.

#include <cstdint>
#include <vector>

#include "qat/batch.h"
#include "qat/micro_batch.h"
#include "qat/teacher.h"

namespace ingot::qat {

// On the host, the loss holds the logits of this many tokens at a time.
inline constexpr int64_t kScoredAtOnce = 256;

struct TokenLoss {
  // The loss is KL to this model, or cross-entropy if there is none. It outlives the micro-batches.
  Teacher* teacher = nullptr;
  // With a teacher: the loss is KL only on the text that it wrote, and cross-entropy on the rest.
  bool learns_data = false;

  MicroBatches on(std::vector<RaggedBatch> batches) const;
};

}  // namespace ingot::qat
