// What `qat` makes sure of before its work: memory, the disks, and the output's format.

#pragma once

#include "qat/memory_estimate.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

// Returns the estimate of this rank's peak. If that does not fit, it fails and says what would.
int64_t check_memory(const QatFlags& flags, const runtime::ModelData& model, const qat::Run& run,
                     const qat::Circumstances& circumstances, const Job& job);

// Tries the output and the checkpoint together, since they may share a disk.
void check_results_writable(const QatFlags& flags, const qat::Run& run,
                            const runtime::ModelData& like_output, int ranks);

}  // namespace ingot::cli
