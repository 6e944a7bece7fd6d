#pragma once

// Post-training quantization as a whole job, with every default: what `ingot quantize` does.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ptq/job/job.h"
#include "ptq/job/request.h"
#include "runtime/model.h"

namespace ingot::ptq {

// Of several ranks, only rank 0 gets one that is filled in.
struct Result {
  std::optional<runtime::Model> model;  // What the output holds.
  int64_t bytes = 0;                    // Of the output.
  std::string scheme;
  std::string method;
  int64_t calibration_windows = 0;
  std::vector<std::string> continuations;  // The new text after each of the prompts.
  int64_t estimated_memory_bytes = 0;
  double seconds = 0;  // Without any download.
  // The output is safe before the statistics and the report are written. If one of those could not
  // be, this says why.
  std::string failure;
};

// If it throws, an earlier file at the output is whole.
Result run(const Request& request, Job& job);
// On all of this machine's cores, in silence.
Result run(const Request& request);

}  // namespace ingot::ptq
