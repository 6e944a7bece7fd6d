#pragma once

#include <optional>

#include "qat/dataset.h"
#include "qat/run.pb.h"
#include "runtime/model.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

// Reads --data, if there is any, says what it holds, and notes its fingerprint in `run`. A resumed
// run must have that fingerprint already.
std::optional<qat::Dataset> read_training_data(const QatFlags& flags, const runtime::Model& model,
                                               qat::Run& run);

}  // namespace ingot::cli
