// What `qat` makes sure of before its work: memory, the disks, and the output's format.

#pragma once

#include "ptq/job/job.h"
#include "qat/job/request.h"
#include "qat/memory_estimate.h"

namespace ingot::qat {

// `longest` is as Circumstances::longest_sequence.
Circumstances circumstances_of(const Request& request, const ptq::Job& job, const Run& run,
                               int64_t longest, TrainingBackend& backend);

// Makes the changes that the request leaves open and that the run needs to fit, and returns the
// estimate of this rank's peak. If they are not enough, it fails and says what would be. Every rank
// makes the call.
int64_t fit_into_memory(const Request& request, const runtime::ModelData& model, Run& run,
                        Circumstances& circumstances, const ptq::Job& job);

// Tries the output and the checkpoint together, since they may share a disk.
void check_results_writable(const Request& request, const ptq::Job& job, const Run& run,
                            const runtime::ModelData& like_output, int ranks);

}  // namespace ingot::qat
