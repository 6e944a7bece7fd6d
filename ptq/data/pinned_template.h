#pragma once

// A chat template can read things that no record holds: variables, and the clock. A model that is
// trained with one value and served with another sees a prompt that it has never seen. So training
// writes its values into the template itself, as a few lines of Jinja before the rest, and every
// program that runs the template then has them, also after an export.

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/text/tokenizer.h"

namespace ingot::ptq {

// What the clock on the wall shows now, as seconds since 1970 by that clock. Unlike the time
// itself, it gives the same date in every time zone that a run may go on in.
int64_t local_time();

// Those that two JSON objects set alike. An empty string stands for none.
std::string common_variables(const std::string& first, const std::string& second);

// Fails for a name that every run of a template defines, so that no default would ever hold.
void check_can_be_pinned(std::string_view variables_json, const runtime::ChatSettings& settings);

// Each key of the JSON object becomes the variable's default, which a caller can still override.
void pin_variables(std::string_view variables_json, runtime::ChatSettings& settings);

// Stops strftime_now() at that local_time(), unless the template does not call it or has a clock of
// its own, as it has after this call.
void pin_clock(int64_t time, runtime::ChatSettings& settings);

}  // namespace ingot::ptq
