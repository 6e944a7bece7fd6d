// What `quantize` makes sure of before its work: memory, the disk, and the output's format.

#pragma once

#include "ptq/memory_estimate.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

// How a job calibrates.
struct CalibrationJob {
  ptq::CalibrationSize size;  // No windows if it reads no text.
  bool writes_text = false;
};

// Returns the estimate of this rank's peak. If that does not fit, it fails and says what would.
int64_t check_memory(const QuantizeFlags& flags, const runtime::ModelData& model,
                     const ptq::Plan& plan, CalibrationJob calibration, const Job& job,
                     const Mesh& mesh, int threads);

// Fails if the result could not be written to `output`, for lack of room or, as GGUF, for its
// grids.
void check_result_writable(const std::string& output, const runtime::ModelData& model,
                           const ptq::Plan& plan, TrainingBackend& backend);

}  // namespace ingot::cli
