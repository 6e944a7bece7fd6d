// What `qat` makes sure of before its work: memory, the disks, and the output's format.

#pragma once

#include "ptq/job/job.h"
#include "qat/job/request.h"
#include "qat/memory_estimate.h"

namespace ingot::qat {

// Returns the estimate of this rank's peak. If that does not fit, it fails and says what would.
int64_t check_memory(const Request& request, const runtime::ModelData& model, const Run& run,
                     const Circumstances& circumstances, const ptq::Job& job);

// Tries the output and the checkpoint together, since they may share a disk.
void check_results_writable(const Request& request, const ptq::Job& job, const Run& run,
                            const runtime::ModelData& like_output, int ranks);

}  // namespace ingot::qat
