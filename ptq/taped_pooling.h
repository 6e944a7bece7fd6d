#pragma once

#include <cstdint>
#include <vector>

#include "core/autograd/tape.h"
#include "runtime/pooling.h"

namespace ingot::ptq {

// runtime::pool() as an operation of a tape.
Variable taped_pool(Tape& tape, runtime::Pooling pooling, const Variable& states,
                    const std::vector<int64_t>& lengths, int64_t skipped);

}  // namespace ingot::ptq
