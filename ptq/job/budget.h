#pragma once

// What `quantize` and `qat` do alike about a size, bits and GGUF.

#include <functional>
#include <optional>
#include <string>

#include "ptq/job/job.h"
#include "ptq/mix.h"
#include "ptq/quantize_model.h"
#include "ptq/report/mix_section.h"

namespace ingot::ptq {

// The search for a recipe's mix, if it awaits one, or if its grids were left open and `gptq` takes
// a backward pass anyway. Otherwise it checks that the recipe keeps to any budget that it has.
std::optional<MixSearch> mix_search_for(const runtime::ModelData& model, Recipe recipe,
                                        const OutputFile& file, bool has_open_grids);

// Sets options.curvature, if the plan's method or the search needs it, and returns the search's
// mix. Every rank gets the same recipe.
std::optional<Mix> measure_layers(const runtime::ModelData& model, const Plan& plan,
                                  const std::optional<MixSearch>& search, TrainingBackend& backend,
                                  const Job& job, QuantizeOptions& options);

// For a report. `kl` is the one measured for `result`, which has that mix.
report::MixFigures mix_figures(const Mix& mix, const runtime::ModelData& result, double kl);

// Fails if the recipe's result must be GGUF, now or later, and cannot be. `rounded` gives that
// result by plain rounding.
void check_fits_gguf(const Recipe& recipe, const std::string& output,
                     const std::function<runtime::ModelData()>& rounded);

}  // namespace ingot::ptq
