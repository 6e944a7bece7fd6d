#pragma once

#include <optional>

#include "runtime/model.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

// `eval` for an encoder. Of several ranks, the first does it all.
Report evaluate_encoder(const runtime::Model& model, const std::optional<runtime::Model>& reference,
                        const EvalFlags& flags, const ptq::Job& job);

}  // namespace ingot::cli
