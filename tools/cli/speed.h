#pragma once

// Times a model on random tokens, in tokens per second. Each is the median of `repeats` runs that
// follow a warm-up.

#include <cstdint>
#include <memory>

#include "runtime/model.h"

namespace ingot::cli {

struct SpeedTest {
  int64_t tokens;
  int64_t depth = 0;  // Tokens in the cache when the clock starts.
  int64_t repeats = 3;
};

// All tokens at once, with logits for the last.
double prefill_speed(const runtime::Model& model, const std::shared_ptr<Backend>& backend,
                     const SpeedTest& test);
// One token at a time, with logits for each.
double decode_speed(const runtime::Model& model, const std::shared_ptr<Backend>& backend,
                    const SpeedTest& test);

}  // namespace ingot::cli
