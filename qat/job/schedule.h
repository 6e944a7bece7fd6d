#pragma once

// How `qat` divides its time between distilling blocks and taking steps.

#include <cstdint>
#include <memory>

#include "qat/job/request.h"
#include "qat/run.pb.h"
#include "runtime/model.h"

namespace ingot::qat {

// Of a run that chooses its stages.
inline constexpr int64_t kFewestBlockWindows = 8;

// Whether one of its fields says how many steps to take, or how. Otherwise a distillation may
// choose its stages.
bool asks_for_steps(const Request& request);

// Sets the steps that follow the blocks, and how they train. With enough bits there are none, since
// the same time does more as text for the blocks.
void choose_stages(const Request& request, const ptq::Recipe& recipe,
                   const runtime::ModelData& model, Run& run);
// Whether --minutes chooses how much text the blocks read.
bool times_block_text(const Request& request, const Run& run);
// Sets how much they read. Where --minutes chooses, this is an upper bound from timing the model.
void choose_block_text(const Request& request, const runtime::Model& model,
                       const std::shared_ptr<Backend>& backend, int ranks, Run& run);
// Of such a run, before it has begun. Much text is followed by steps at any size.
void set_block_windows(int64_t windows, Run& run);

double tokens_per_step(const Run& run);

// A first guess, from timing the model. The run corrects it as it goes.
int64_t steps_within(double minutes, const Run& run, const runtime::Model& model,
                     const std::shared_ptr<Backend>& backend);

}  // namespace ingot::qat
