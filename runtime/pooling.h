#pragma once

// What comes before and after an encoder's dense layers. Both sum in doubles and in order, so their
// bits are the same on every processor.

#include <cstdint>
#include <span>

#include "core/backend.h"
#include "runtime/model/encoder_spec.h"

namespace ingot::runtime {

// `states` holds texts of `lengths`, one after another. Returns a new matrix with a row for each
// text, or with Pooling::kNone for each token. The first `skipped` tokens of a text do not count,
// unless that would leave none; then its last one does.
Tensor pool(Pooling pooling, const Tensor& states, std::span<const int64_t> lengths,
            int64_t skipped);

// Of each row, in place.
void finish(Finish kind, Backend& backend, Tensor& rows);

}  // namespace ingot::runtime
