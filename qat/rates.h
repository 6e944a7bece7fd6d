#pragma once

// How fast each kind of parameter learns.

#include <cstdint>
#include <map>
#include <string>

#include "core/autograd/adamw.h"
#include "qat/language_model.h"

namespace ingot::qat {

inline constexpr float kDefaultScaleLearningRate = 1e-3f;

// Of a matrix of any kind. It is not finite if one of the values is not.
double root_mean_square(const Weight& matrix);

// Adam moves a weight by about the learning rate on each step, and a code changes only once its
// weight has crossed part of a grid step. So a good rate follows the size of a model's weights.
// Learning new data takes a higher one than staying near a teacher.
float default_learning_rate(LanguageModel& model, bool distils);

// For distilling weights that begin in the middle of their grid steps. The noise of Adam's steps
// then adds up to about an eighth of a grid step, so a code changes only if its gradient keeps
// pointing one way.
float default_code_learning_rate(int64_t steps);

// For the rows of new tokens, in units of their matrix's root mean square. A steady gradient moves
// them by about two such units over a run.
float token_learning_rate(int64_t steps);

// The rates of learned scales, of weights on a start's grids and of new tokens' rows, over the
// common one. Each argument is such a rate, divided by the learning rate.
std::map<std::string, RelativeRate> relative_rates(LanguageModel& model, float of_scales,
                                                   float of_codes, float of_tokens);

}  // namespace ingot::qat
