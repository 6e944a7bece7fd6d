#pragma once

// How fast each kind of parameter learns.

#include <cstdint>
#include <map>
#include <string>

#include "core/autograd/adamw.h"
#include "qat/language_model.h"

namespace ingot::qat {

inline constexpr float kDefaultScaleLearningRate = 1e-3f;

// Adam moves a weight by about the learning rate on each step, and a code changes only once its
// weight has crossed part of a grid step. So a good rate follows the size of a model's weights.
float default_learning_rate(LanguageModel& model);

// For weights that begin in the middle of their grid steps. The noise of Adam's steps then adds up
// to about an eighth of a grid step, so a code changes only if its gradient keeps pointing one way.
float default_code_learning_rate(int64_t steps);

// The rates of learned scales and of weights on a start's grids, over the common one. Each argument
// is one of Trainer::Options, divided by the learning rate.
std::map<std::string, RelativeRate> relative_rates(LanguageModel& model, float of_scales,
                                                   float of_codes);

}  // namespace ingot::qat
