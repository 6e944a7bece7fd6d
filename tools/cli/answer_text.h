#pragma once

// A few of a model's answers beside their targets, for people.

#include <string>
#include <vector>

#include "qat/answers.h"
#include "qat/training_report.h"

namespace ingot::cli {

// Wrong answers show the most, so they come first, as far as there are any. `before` holds the
// float model's answers to the same questions, if it was asked.
std::vector<report::AnswerSample> samples_of(const ptq::Passages& questions,
                                             const runtime::Tokenizer& tokenizer,
                                             const qat::Answers& answers,
                                             const qat::Answers& before = {});

// A short paragraph for each, safe for a terminal.
std::string samples_text(const std::vector<report::AnswerSample>& samples);

}  // namespace ingot::cli
