#pragma once

#include "core/progress.h"
#include "core/quant/scheme.h"
#include "core/thread_pool.h"
#include "runtime/model/model_data.h"

namespace ingot::ptq {

// Quantizes a float model by rounding each weight to the nearest point of the scheme's grid: the
// baseline of every other method. Norms, biases and learned positions stay in float.
runtime::ModelData round_to_nearest(const runtime::ModelData& model, const Scheme& scheme,
                                    ThreadPool& threads, const Progress& progress = {});

}  // namespace ingot::ptq
