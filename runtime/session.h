#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/backend.h"
#include "runtime/generation.h"
#include "runtime/model.h"

namespace ingot::runtime {

struct SessionOptions {
  std::shared_ptr<Backend> backend;  // None makes a CPU back end for this session alone.
  int64_t context = 0;               // The most tokens that it holds. 0 takes the model's limit.
  // The most tokens in one pass over the weights. None takes 192, or 2,048 on a GPU.
  std::optional<int64_t> chunk;
  // While any thread holds this true, the session fails with kCancelled before its next pass. It
  // must outlive the session and its forks.
  const std::atomic<bool>* cancelled = nullptr;
  // For a back end that watches. Otherwise the last block skips most of its work on tokens whose
  // logits are not wanted.
  bool runs_whole_blocks = false;
  // From split_model(). Each of its ranks then makes the same calls, and generates the same tokens.
  // Only those with the head get logits; the others get none.
  std::shared_ptr<Shard> shard;
  // Whether a float model's results are as independent of threads, chunks and other sessions as a
  // quantized one's always are. That is slower.
  bool in_fixed_order = false;
};

// One conversation with a model. Use it from one thread at a time. Tokens that are refused, being
// outside the vocabulary or too many, leave it as it was.
class Session {
 public:
  explicit Session(Model model, const SessionOptions& options = {});
  Session(Session&&) = default;
  Session& operator=(Session&&) = default;

  // Appends tokens, and returns the logits of the next one. They last until the next call. If one
  // is not finite, it fails with kNumeric and takes the tokens back.
  std::span<const float> feed(std::span<const int32_t> tokens);
  // Appends tokens, and returns the logits after each: [tokens, vocabulary], on the back end's
  // device if it has one.
  Tensor feed_all(std::span<const int32_t> tokens);

  // Appends the prompt, and then the tokens that it samples. An exception before the first of
  // those takes the prompt back; a later one leaves what there is.
  Generation generate(std::span<const int32_t> prompt, const GenerateOptions& options = {},
                      const TextCallback& on_text = {});
  Generation generate(std::string_view prompt, const GenerateOptions& options = {},
                      const TextCallback& on_text = {});
  // Does the same for several sessions, with one pass over the weights for a token of each. They
  // must share a model and a back end. The first failure ends them all; in a Generator it does not.
  static std::vector<Generation> generate_together(std::span<const Request> requests);

  std::span<const int32_t> tokens() const { return tokens_; }
  int64_t length() const { return std::ssize(tokens_); }
  // How many of them have been run, and need not be again.
  int64_t read_length() const { return cache_.length(); }
  int64_t capacity() const { return cache_.capacity(); }
  // For EncodeOptions::most_tokens. It is above the capacity, so that a text which is only somewhat
  // too long is refused with its exact length.
  int64_t most_to_encode() const { return capacity() + 4096; }
  const Model& model() const { return model_; }

  // Keeps the first `length` tokens. With sliding or recurrent layers, the next call may have to
  // read some of them again.
  void rewind(int64_t length);
  void reset() { rewind(0); }
  // Rewinds to the start that this conversation shares with `wanted`, and returns the rest of
  // `wanted`, which is never empty: feed it, or generate from it.
  std::span<const int32_t> reuse_prefix(std::span<const int32_t> wanted);
  // A copy that goes on by itself, and need not read the tokens so far again. With a `length`, it
  // is rewound to that many.
  Session fork(int64_t length = INT64_MAX) const;

  // The log-probability of each of these tokens, after the conversation and those before it. The
  // conversation is not empty, and stays as it is.
  std::vector<float> score(std::span<const int32_t> tokens);

  // The conversation with its cache, for a session of the same model. `target` has saved_size().
  size_t saved_size() const;
  void save(std::span<std::byte> target) const;
  void restore(std::span<const std::byte> saved);

  // Fails if feed() would refuse these tokens.
  void check(std::span<const int32_t> tokens) const;
  // About the most memory that it takes, once it is full.
  int64_t most_bytes() const;

 private:
  friend class Decoding;
  friend class Generator;

  void stop_if_cancelled() const;
  // Runs the tokens that the cache lacks, up to `end`, and wants no logits of them.
  void catch_up(int64_t end);
  // The same for whole chunks alone. It leaves at least one token, and at most a chunk.
  void catch_up_to_last_chunk();
  std::span<const int32_t> unread() const { return tokens().subspan(cache_.length()); }
  // Runs one pass, and returns the states of its last `rows` tokens.
  const Tensor& last_states(std::span<const Continuation> batch, int64_t rows);
  // Runs one pass, and leaves the logits of its last `rows` tokens in logits_.
  void predict(std::span<const Continuation> batch, int64_t rows);
  // Those of the last pass, or none without the head.
  std::span<const float> logits_on_host();
  // Appends tokens, and takes them back if `run` throws.
  void appending(std::span<const int32_t> tokens, const std::function<void()>& run);

  Model model_;
  std::shared_ptr<Backend> backend_;
  std::shared_ptr<Shard> shard_;
  Transformer transformer_;  // Its weights are where the back end computes.
  int64_t chunk_;
  const std::atomic<bool>* cancelled_;
  bool runs_whole_blocks_;
  bool in_fixed_order_;
  // The cache holds a start of them. A sampled token is not run until another is wanted.
  std::vector<int32_t> tokens_;
  KvCache cache_;
  Workspace workspace_;
  Tensor last_states_;  // Only with whole blocks.
  Tensor logits_storage_;
  Tensor logits_;
  Tensor host_logits_;  // Only with a device.
};

}  // namespace ingot::runtime
