#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "qat/language_model.h"

namespace ingot::qat {

// The part of a batch that one forward and backward pass takes, with its loss.
struct MicroBatch {
  int64_t tokens;
  int64_t targets;  // What the loss is a mean over. It counts by these among the other parts.
  // A tape that records also adds `weight` times the gradient, and tells the listener as
  // Tape::backward() does.
  std::function<double(LanguageModel& model, Tape& tape, float weight,
                       const Tape::Listener& on_complete)>
      loss;
};
using MicroBatches = std::vector<MicroBatch>;

// This rank's parts of the batch with that number, which may be none.
using MicroBatchSource = std::function<MicroBatches(int64_t batch)>;

}  // namespace ingot::qat
