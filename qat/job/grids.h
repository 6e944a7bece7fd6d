#pragma once

// How a run comes to its grids, if its recipe leaves them to a mix.

#include <cstdint>
#include <optional>

#include "ptq/mix.h"
#include "qat/job/request.h"
#include "qat/job/start.h"

namespace ingot::qat {

// If there is a search, the run takes its rough recipe for now. `spare_bytes` is as in OutputFile.
std::optional<ptq::MixSearch> search_for_mix(const Request& request,
                                             const runtime::ModelData& model, bool has_open_grids,
                                             int64_t spare_bytes, Run& run);

// Gives the run the mix of any search, and makes sure that a model with its grids can be written.
// `known` is a start that need not be made.
std::optional<ptq::Mix> settle_grids(const Request& request, const ptq::Job& job,
                                     const std::optional<ptq::MixSearch>& search,
                                     const std::optional<runtime::ModelData>& known,
                                     StartMaker& maker, Run& run);

}  // namespace ingot::qat
