// What `quantize` makes sure of before its work: memory, the disk, and the output's format.

#pragma once

#include "ptq/job/job.h"
#include "ptq/job/request.h"
#include "ptq/memory_estimate.h"

namespace ingot::ptq {

// How a job calibrates.
struct CalibrationJob {
  CalibrationSize size;  // No windows if it reads no text.
  bool writes_text = false;
};

// Returns the estimate of this rank's peak. If that does not fit, it fails and says what would.
// If only that makes it fit, it has the calibration recompute blocks.
int64_t check_memory(const Request& request, const runtime::ModelData& model, const Plan& plan,
                     CalibrationJob& calibration, const Job& job, const Mesh& mesh, int threads);

// Fails if the result could not be written to `output`, for lack of room or, as GGUF, for its
// grids.
void check_result_writable(const Request& request, const Job& job, const runtime::ModelData& model,
                           const Plan& plan, TrainingBackend& backend);

}  // namespace ingot::ptq
