#pragma once

// What `qat` trains on, and what it is judged on.

#include <memory>
#include <optional>

#include "ptq/data/dataset.h"
#include "ptq/job/job.h"
#include "qat/batches.h"
#include "qat/job/request.h"
#include "qat/job/verdict.h"
#include "qat/run.pb.h"
#include "runtime/model.h"

namespace ingot::qat {

struct RunData {
  std::optional<ptq::Dataset> training;  // None for the model's own text.
  std::optional<ptq::Dataset> test;      // From --eval-data.
};

// Notes the fingerprint of --data in `run`, or 0 for none. A resumed run must have it already,
// unless --new-data says otherwise. Every rank makes the call.
void take_data(const Request& request, const ptq::Job& job, uint64_t fingerprint, Run& run);

// Reads --data and --eval-data, says what they hold, and takes the first.
RunData read_run_data(const Request& request, const ptq::Job& job, const runtime::Model& model,
                      const std::optional<runtime::ModelData>& start, Run& run);

// How the converted model is to be spoken to, if the run changes that.
std::optional<ptq::TaughtChat> taught_chat(const Run& run, const RunData& data);

// For Teacher: empty, unless the run teaches chats to a model that has a template of its own.
std::vector<int32_t> chat_opening(const Run& run, const RunData& data, const runtime::Model& model);

// In these two, the job, the data and the teacher outlive the result, and every rank makes the
// call.
BatchSource batches_of(const ptq::Job& job, const Run& run, const RunData& data, Teacher& teacher,
                       const std::shared_ptr<Communicator>& ranks);
HeldOut held_out_of(const Request& request, const ptq::Job& job, const Run& run,
                    const RunData& data, Teacher& teacher,
                    const std::shared_ptr<Communicator>& ranks);

}  // namespace ingot::qat
