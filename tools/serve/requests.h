#pragma once

// Reads the bodies of OpenAI's protocol. A null field counts as absent. One that is unknown, or
// that cannot be honoured, fails with a RequestError that names it.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/queries/query.h"

namespace ingot::serve {

inline constexpr int64_t kMostTopLogprobs = 20;
inline constexpr int64_t kMostEmbeddedTexts = 2048;

struct CompletionRequest {
  using Prompt = decltype(runtime::Query::prompt);

  bool is_chat = false;
  std::optional<std::string> model;
  std::vector<Prompt> prompts;
  int64_t choices_for_each = 1;
  runtime::Query query;  // Without its prompt, its seed, and what the next five make.
  SamplingChanges sampling;
  std::optional<uint64_t> seed;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::map<int32_t, float> logit_bias;
  bool echoes = false;
  bool streams = false;
  bool streams_usage = false;

  // For one choice. `seed` is that choice's own.
  runtime::Query query_for(const Prompt& prompt, const runtime::Model& model, uint64_t seed) const;
};

struct EmbeddingRequest {
  std::optional<std::string> model;
  std::vector<std::string> texts;
  std::optional<int64_t> dimensions;
  std::optional<std::string> prompt_name;
  bool is_base64 = false;
  bool truncates = false;
};

CompletionRequest read_completion_request(std::string_view body, bool is_chat);
EmbeddingRequest read_embedding_request(std::string_view body);

}  // namespace ingot::serve
