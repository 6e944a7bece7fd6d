#pragma once

// What `qat` says before each of its stages. `scheme` is the name of the result's grids.

#include <string>

#include "ptq/job/job.h"
#include "qat/checkpoint.h"
#include "qat/job/request.h"

namespace ingot::qat {

void announce_blocks(const Request& request, const ptq::Job& job, const std::string& scheme,
                     const BlockCheckpoint& current);
void announce_steps(const Request& request, const ptq::Job& job, const std::string& scheme,
                    const Checkpoint& current, const runtime::Model& original, bool has_records);

}  // namespace ingot::qat
