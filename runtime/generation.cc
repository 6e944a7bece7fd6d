#include "runtime/generation.h"

#include "core/names.h"
#include "runtime/model/token_rules.h"

namespace ingot::runtime {

std::string_view name_of(StopReason reason) {
  constexpr Names<StopReason, 4> kNames = {{
      {StopReason::kStopToken, "stop_token"},
      {StopReason::kMaxTokens, "max_tokens"},
      {StopReason::kContextFull, "context_full"},
      {StopReason::kStopString, "stop_string"},
  }};
  return name_in(kNames, reason);
}

Sampling sampling_of(const GenerationDefaults& defaults, const SamplingChanges& changes) {
  if (!changes.temperature) refuse_unsupported_rules(defaults);
  return changes.applied_to(defaults.sampling);
}

}  // namespace ingot::runtime
