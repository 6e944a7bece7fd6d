#include "runtime/c/generate_options.h"

#include "runtime/c/boundary.h"

namespace ingot::c_api {

ingot_generate_options whole_options(const ingot_generate_options* given) {
  return options_of(given, ingot_generate_options INGOT_GENERATE_OPTIONS_INIT,
                    offsetof(ingot_generate_options, user) + sizeof(void*));
}

runtime::GenerateOptions translated(const ingot_generate_options& options,
                                    const runtime::GenerationDefaults& own) {
  // NaN is not negative, so it goes on to be refused.
  const auto given = [](auto value) { return value < 0 ? std::nullopt : std::optional(value); };
  const Sampling sampling = runtime::sampling_of(
      own, {given(options.temperature), given(options.top_k), given(options.top_p),
            given(options.min_p), given(options.repetition_penalty)});
  runtime::GenerateOptions result = {
      count_of(options.max_tokens), sampling, options.seed, {.lookup = options.lookup != 0}};
  for (const char* text : array_of(options.stop_strings, options.stop_string_count, "stop_strings"))
    result.stop_strings.emplace_back(&not_null(text, "a stop string"));
  return result;
}

ingot_stop_reason reason_of(runtime::StopReason reason) {
  if (reason == runtime::StopReason::kStopToken) return INGOT_STOP_TOKEN;
  if (reason == runtime::StopReason::kStopString) return INGOT_STOP_STRING;
  return reason == runtime::StopReason::kMaxTokens ? INGOT_STOP_MAX_TOKENS
                                                   : INGOT_STOP_CONTEXT_FULL;
}

runtime::AnswerFormat format_of(const ingot_generate_options& options) {
  runtime::AnswerFormat format;
  if (options.schema != nullptr) format.schema = options.schema;
  if (options.regex != nullptr) format.regex = options.regex;
  if (options.grammar != nullptr) format.grammar = options.grammar;
  if (options.choices != nullptr) format.choices.emplace();
  for (const char* text : array_of(options.choices, options.choice_count, "choices"))
    format.choices->emplace_back(&not_null(text, "a choice"));
  return format;
}

}  // namespace ingot::c_api
