#pragma once

#include <memory>
#include <optional>

#include "core/stopwatch.h"
#include "qat/job/run.h"
#include "qat/job/saved_run.h"

namespace ingot::qat {

// What qat::run() has by the time that it knows the kind of model.
struct OpenedRun {
  const Request& request;
  ptq::Job& job;
  const Stopwatch& watch;
  const runtime::Model& original;
  bool is_bare;  // Whether no file of an encoder says how to pool it.
  const std::optional<runtime::ModelData>& start;  // That of --start.
  SavedRun& saved;
  Run& run;
  std::shared_ptr<TrainingBackend> backend;
  const Mesh& mesh;
};

// The rest of the job, for an encoder.
Result run_encoder(const OpenedRun& opened);

}  // namespace ingot::qat
