#pragma once

// What Session::generate takes and gives.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/sampling.h"
#include "runtime/constraint.h"
#include "runtime/logprobs.h"

namespace ingot::runtime {

class Session;
struct GenerationDefaults;

// A model's own sampling with a caller's changes. If the model asks for a way of decoding that
// Ingot lacks, such as beam search, this fails and names it, unless the caller gives a temperature.
Sampling sampling_of(const GenerationDefaults& defaults, const SamplingChanges& changes = {});

// Guesses the next few tokens, and checks them all in one pass over the weights. A quantized
// model's text stays the same, greedy or sampled.
struct Speculation {
  // Guesses what followed the newest tokens when they last occurred in the conversation.
  bool lookup = false;
  // A session of a smaller model with the same vocabulary, which guesses wherever lookup does not.
  // Its earlier tokens are replaced by the conversation's.
  Session* draft = nullptr;
  int64_t max_guesses = 6;
  // Times the draft and the model as they run, and guesses only as far as pays, so a draft that
  // does not is all but left out. For a float model the times are assumed, so that a seed gives
  // one text. Otherwise the draft always makes max_guesses.
  bool adapts = true;
};

// Changes the logits of the token that follows `written`, the tokens of this generation so far.
// Minus infinity forbids a token, and plus infinity is refused. It is called once for each token,
// in order, and never for a guess that was wrong, so it may keep state and need not undo any. With
// speculation, a few calls may follow the token that completes a stop string.
using LogitProcessor =
    std::function<void(std::span<const int32_t> written, std::span<float> logits)>;

struct GenerateOptions {
  int64_t max_tokens = 128;
  // None takes the model's own. Its rules on tokens, such as suppress_tokens, hold either way.
  std::optional<Sampling> sampling;
  uint64_t seed = 0;
  Speculation speculation;
  // The text ends before the first of these. The session keeps the tokens that spelled it.
  std::vector<std::string> stop_strings;
  std::vector<int32_t> stop_tokens;  // Beside the model's own.
  // They run in order, after the model's own rules and the penalty, and before the temperature.
  std::vector<LogitProcessor> logit_processors;
  // It applies after those. The text is complete only if it ends with StopReason::kStopToken.
  std::shared_ptr<const Constraint> constraint;
  // If set, each new token gets its Logprobs, with this many of the likeliest tokens.
  std::optional<int64_t> logprobs;
  // So do this many of the prompt's last tokens. A conversation's first token can have none.
  int64_t scored_prompt_tokens = 0;
};

enum class StopReason : uint8_t { kStopToken, kMaxTokens, kContextFull, kStopString };

// "stop_token", "max_tokens", "context_full" or "stop_string".
std::string_view name_of(StopReason reason);

struct Generation {
  std::vector<int32_t> tokens;  // The new ones, without the stop token.
  std::string text;             // Empty if the model has no tokenizer.
  StopReason stop_reason = StopReason::kMaxTokens;
  int64_t guessed_tokens = 0;
  int64_t right_guesses = 0;
  // How many of the tokens are rows of the embedding that the tokenizer lacks. They have no text.
  int64_t textless_tokens = 0;
  // If they were asked for: those of each of `tokens`, of the stop token if one was chosen, and of
  // the prompt's scored tokens.
  std::vector<Logprobs> logprobs;
  std::optional<Logprobs> stop_logprobs;
  std::vector<Logprobs> prompt_logprobs;
};

// Gets new text after each token, in whole UTF-8 characters, so a piece may be empty. It may throw
// to end the generation.
using TextCallback = std::function<void(std::string_view piece)>;

// The arguments of one session's generate().
struct Request {
  Session* session;
  std::span<const int32_t> prompt;
  GenerateOptions options;
  TextCallback on_text;
};

}  // namespace ingot::runtime
