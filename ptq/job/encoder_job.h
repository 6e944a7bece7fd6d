#pragma once

// Where quantizing an encoder differs: it writes no text, and it has no gradients to choose a mix
// by.

#include <cstdint>

#include "ptq/calibration_data.h"
#include "ptq/job/job.h"
#include "ptq/job/request.h"
#include "ptq/recipe.pb.h"
#include "runtime/model.h"

namespace ingot::ptq {

// The request's recipe, with 8 bits if it leaves the grids open. Refuses what only a language model
// can do.
Recipe encoder_recipe(const Request& request, const runtime::Model& model);

// Texts of the request's data, drawn at random up to that many tokens, each as the encoder reads
// it. A plain text has one on each line.
Windows encoder_windows(const Request& request, const Job& job, const runtime::Model& model,
                        int64_t tokens);

}  // namespace ingot::ptq
