#pragma once

// A few of a model's answers beside their targets, for people.

#include <string>
#include <vector>

#include "qat/training_report.h"

namespace ingot::cli {

// A short paragraph for each, safe for a terminal.
std::string samples_text(const std::vector<report::AnswerSample>& samples);

}  // namespace ingot::cli
