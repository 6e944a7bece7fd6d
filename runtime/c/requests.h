#pragma once

// Between the C API's requests and updates, and the runtime's own.

#include <vector>

#include "runtime/c/ingot.h"
#include "runtime/queries/scheduler.h"

namespace ingot::c_api {

runtime::Query query_of(const ingot_request& request, const ingot_generate_options& options,
                        const runtime::Model& model);

// An update as the C API shows it. It points into itself and into `source`, so both stay in place.
struct ShownUpdate {
  void show(const runtime::Scheduler::Update& source);

  ingot_update view = {};
  std::vector<ingot_logprob> logprobs;
  std::vector<ingot_tool_call> tool_calls;
};

}  // namespace ingot::c_api
