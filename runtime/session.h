#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/backend.h"
#include "runtime/model.h"

namespace ingot::runtime {

struct SessionOptions {
  std::shared_ptr<Backend> backend;  // None makes a CPU back end for this session alone.
  int64_t context = 0;               // The most tokens that it holds. 0 takes the model's limit.
  // The most tokens in one pass over the weights. None takes 192, or 2,048 on a GPU.
  std::optional<int64_t> chunk;
};

struct GenerateOptions {
  int64_t max_tokens = 128;
  std::optional<Sampling> sampling;  // None takes the model's own.
  uint64_t seed = 0;
};

enum class StopReason : uint8_t { kStopToken, kMaxTokens, kContextFull };

// "stop_token", "max_tokens" or "context_full".
std::string_view name_of(StopReason reason);

struct Generation {
  std::vector<int32_t> tokens;  // The new ones, without the stop token.
  std::string text;             // Empty if the model has no tokenizer.
  StopReason stop_reason = StopReason::kMaxTokens;
};

// Gets new text after each token, in whole UTF-8 characters, so a piece may be empty. It may throw
// to end the generation.
using TextCallback = std::function<void(std::string_view piece)>;

// One conversation with a model. Use it from one thread at a time. Tokens that are refused, being
// outside the vocabulary or too many, leave it as it was.
class Session {
 public:
  explicit Session(Model model, const SessionOptions& options = {});

  // Appends tokens, and returns the logits of the next one. They last until the next call.
  std::span<const float> feed(std::span<const int32_t> tokens);
  // Appends tokens, and returns the logits after each: [tokens, vocabulary], on the back end's
  // device if it has one.
  Tensor feed_all(std::span<const int32_t> tokens);

  // Appends the prompt, and then the tokens that it samples.
  Generation generate(std::span<const int32_t> prompt, const GenerateOptions& options = {},
                      const TextCallback& on_text = {});
  Generation generate(std::string_view prompt, const GenerateOptions& options = {},
                      const TextCallback& on_text = {});

  int64_t length() const { return cache_.length(); }
  void reset() { cache_.clear(); }

 private:
  // Calls consume(index of a chunk's first token, the chunk's states).
  void run_chunks(std::span<const int32_t> tokens,
                  const std::function<void(int64_t, const Tensor&)>& consume);
  // Leaves the logits of the next token in next_logits_.
  void advance(std::span<const int32_t> tokens);

  Model model_;
  std::shared_ptr<Backend> backend_;
  Transformer transformer_;  // Its weights are where the back end computes.
  int64_t chunk_;
  KvCache cache_;
  Workspace workspace_;
  Tensor next_logits_;
  Tensor host_logits_;  // The same tensor, unless there is a device.
};

}  // namespace ingot::runtime
