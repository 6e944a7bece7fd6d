#pragma once

// Between ingot_generate_options and the runtime's own.

#include "runtime/c/ingot.h"
#include "runtime/constraints/guide.h"
#include "runtime/generation.h"

namespace ingot::c_api {

// With every field, whichever version of the header the caller had.
ingot_generate_options whole_options(const ingot_generate_options* given);

runtime::GenerateOptions translated(const ingot_generate_options& options,
                                    const runtime::GenerationDefaults& own);
runtime::AnswerFormat format_of(const ingot_generate_options& options);

ingot_stop_reason reason_of(runtime::StopReason reason);

}  // namespace ingot::c_api
