#pragma once

#include <memory>
#include <string>

#include "core/autograd/training_backend.h"
#include "ptq/job/job.h"
#include "ptq/job/prompts.h"
#include "ptq/mix.h"
#include "ptq/plan.h"

namespace ingot::ptq {

// Scores and times both models, for the HTML page of `quantize --report`.
std::string report_page(const Request& request, const Job& job, const Plan& plan,
                        const std::optional<Mix>& mix, const runtime::Model& original,
                        const runtime::Model& quantized,
                        const std::shared_ptr<TrainingBackend>& backend);

}  // namespace ingot::ptq
