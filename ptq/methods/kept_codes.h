#pragma once

// Some publishers ship a QAT model in float, with weights that already lie on Q4_0. Rounding them
// again would miss the scale of any block that lacks the lowest code.

#include "ptq/methods/method.h"

namespace ingot::ptq {

// Judges by some rows, and allows for the rounding to bf16. A matrix of zeros does not count.
bool lies_on_q4(const Tensor& weight);

// For such matrices, onto Q4_0. A block that lies on no scale is rounded plainly.
extern const Method kKeptCodes;

}  // namespace ingot::ptq
