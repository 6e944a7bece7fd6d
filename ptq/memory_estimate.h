#pragma once

#include <cstdint>

#include "ptq/plan.h"
#include "runtime/model/model_data.h"

namespace ingot::ptq {

struct CalibrationSize {
  int64_t windows = 0;
  int64_t length = 0;             // Of the longest.
  bool keeps_statistics = false;  // Of every layer, and not only of the current stage.
};

// A bound on the resident memory of quantize_model: the model's unmapped parts, the result, the
// windows' residual streams, and the working memory of the largest stage, mapped weights included.
int64_t memory_needed(const runtime::ModelData& model, const Plan& plan,
                      const CalibrationSize& size, int threads);

// Fails, and states the amount, if that is more than `budget` bytes.
void check_memory(int64_t needed, int64_t budget);

}  // namespace ingot::ptq
