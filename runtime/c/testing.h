#pragma once

#include <ingot.hpp>

#include "core/testing.h"

namespace ingot::testing {

inline constexpr const char* kChatModel = "testdata/tiny_chat.ingot";

inline ingot_model_options on_threads(int32_t threads) {
  ingot_model_options options = INGOT_MODEL_OPTIONS_INIT;
  options.threads = threads;
  return options;
}

inline ingot_session_options with_context(size_t context, size_t chunk = 0) {
  return {sizeof(ingot_session_options), context, chunk};
}

inline ingot_generate_options sampled(size_t max_tokens, uint64_t seed = 1) {
  ingot_generate_options options = INGOT_GENERATE_OPTIONS_INIT;
  options.max_tokens = max_tokens;
  options.temperature = 0.7f;
  options.seed = seed;
  return options;
}

// Matches a status, and the message that goes with it.
MATCHER_P2(Fails, status, text, "") {
  *result_listener << ingot_last_error();
  return arg == status && std::string_view(ingot_last_error()).find(text) != std::string_view::npos;
}

}  // namespace ingot::testing
