#include "runtime/session.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "core/quant/quantizer.h"
#include "core/standard_floats.h"
#include "runtime/cpu/backend.h"
#include "runtime/generator.h"
#include "runtime/model/health.h"

namespace ingot::runtime {
namespace {

// The next prompt often differs from this one only in its last few tokens, where a template opens
// the answer. A cache that cannot go back to every position keeps a snapshot before those.
constexpr int64_t kRewrittenTokens = 16;

Model generating(Model model) {
  model.spec().check_task(Task::kGenerate);
  return model;
}

}  // namespace

Session::Session(Model model, const SessionOptions& options)
    : model_(generating(std::move(model))),
      backend_(options.backend ? options.backend : cpu::make_backend()),
      shard_(options.shard),
      transformer_(model_.transformer_for(shard_).on(backend_->device())),
      chunk_(options.chunk.value_or(backend_->device() != nullptr ? 2048 : 192)),
      cancelled_(options.cancelled),
      runs_whole_blocks_(options.runs_whole_blocks),
      in_fixed_order_(options.in_fixed_order),
      cache_(transformer_.make_cache(options.context == 0 ? model_.spec().max_positions
                                                          : options.context)) {
  require(chunk_ >= 1, "a chunk holds at least one token, not {}", chunk_);
  if (in_fixed_order_) transformer_ = transformer_.in_fixed_order();
}

void Session::check(std::span<const int32_t> tokens) const {
  model_.check_rows(tokens);
  transformer_.check(tokens, length(), capacity());
}

void Session::stop_if_cancelled() const {
  if (cancelled_ != nullptr && *cancelled_)
    fail(ErrorCode::kCancelled, "the request was cancelled");
}

int64_t Session::most_bytes() const {
  // Kernels keep a rounded copy of an input, and the sampler a list of every token.
  const int64_t floats = transformer_.workspace_floats(std::min(chunk_, capacity())) * 5 / 4 +
                         3 * model_.spec().vocabulary + capacity();
  return cache_.most_bytes(std::min(chunk_, capacity())) + floats * size_of(DType::kF32);
}

void Session::appending(std::span<const int32_t> tokens, const std::function<void()>& run) {
  check(tokens);
  const int64_t before = length();
  if (tokens.data() >= tokens_.data() && tokens.data() < tokens_.data() + tokens_.capacity())
    return appending(std::vector(tokens.begin(), tokens.end()), run);  // They are about to move.
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  cache_.mark(length() - kRewrittenTokens);
  try {
    const StandardFloats mode;
    run();
  } catch (...) {
    rewind(before);
    throw;
  }
}

void Session::catch_up(int64_t end) {
  cache_.expect(length());
  while (cache_.length() < end) {
    stop_if_cancelled();
    const auto chunk =
        unread().first(std::min({chunk_, cache_.most_rows(), end - cache_.length()}));
    last_states({{{&cache_, chunk}}}, 0);
  }
}

void Session::catch_up_to_last_chunk() {
  cache_.expect(length());
  if (cache_.most_rows() < std::ssize(unread())) catch_up(cache_.length() + cache_.most_rows());
  catch_up(cache_.length() + (std::ssize(unread()) - 1) / chunk_ * chunk_);
}

const Tensor& Session::last_states(std::span<const Continuation> batch, int64_t rows) {
  if (!runs_whole_blocks_) return transformer_.states(*backend_, batch, workspace_, rows);
  const Tensor& all = transformer_.states(*backend_, batch, workspace_);
  return last_states_ = all.slice_rows(all.rows() - rows, rows);
}

void Session::predict(std::span<const Continuation> batch, int64_t rows) {
  if (!logits_storage_ || logits_storage_.rows() < rows) {
    logits_storage_ =
        Tensor::empty(DType::kF32, {rows, model_.spec().vocabulary}, backend_->device());
  }
  if (logits_.address() != logits_storage_.address() || logits_.rows() != rows)
    logits_ = logits_storage_.slice_rows(0, rows);
  transformer_.logits(*backend_, last_states(batch, rows), logits_);
}

std::span<const float> Session::logits_on_host() {
  if (!transformer_.has_head()) return {};
  if (backend_->device() == nullptr) return logits_.values();
  if (!host_logits_) host_logits_ = Tensor::empty(DType::kF32, logits_.shape());
  logits_.copy_to(host_logits_);
  return host_logits_.values();
}

std::span<const float> Session::feed(std::span<const int32_t> tokens) {
  std::span<const float> logits;
  appending(tokens, [this, &logits] {
    backend_->run_together([this] {
      catch_up_to_last_chunk();
      stop_if_cancelled();
      predict({{{&cache_, unread()}}}, 1);
    });
    logits = logits_on_host();
    if (!std::isfinite(largest_magnitude(logits))) fail_on_logits_of(model_.data());
  });
  return logits;
}

Tensor Session::feed_all(std::span<const int32_t> tokens) {
  Tensor logits;
  const int64_t start = length();
  appending(tokens, [&] {
    catch_up(start);
    if (!transformer_.has_head()) return catch_up(length());
    logits = Tensor::empty(DType::kF32, {length() - start, model_.spec().vocabulary},
                           backend_->device());
    while (!unread().empty()) {
      stop_if_cancelled();
      const auto chunk = unread().first(std::min(chunk_, std::ssize(unread())));
      Tensor rows = logits.slice_rows(cache_.length() - start, std::ssize(chunk));
      transformer_.logits(*backend_,
                          transformer_.states(*backend_, {{{&cache_, chunk}}}, workspace_), rows);
    }
  });
  return logits;
}

Generation Session::generate(std::span<const int32_t> prompt, const GenerateOptions& options,
                             const TextCallback& on_text) {
  return std::move(generate_together({{{this, prompt, options, on_text}}}).front());
}

Generation Session::generate(std::string_view prompt, const GenerateOptions& options,
                             const TextCallback& on_text) {
  require(!prompt.empty(), "the prompt is empty");
  const Tokenizer& tokenizer = model_.tokenizer();
  return generate(tokens_.empty() ? tokenizer.encode_prompt(prompt, most_to_encode())
                                  : tokenizer.encode(prompt, {.post_process = false,
                                                              .after = tokens_.back(),
                                                              .most_tokens = most_to_encode()}),
                  options, on_text);
}

std::vector<Generation> Session::generate_together(std::span<const Request> requests) {
  Generator generator;
  for (const Request& request : requests) generator.add(request);
  std::vector<Generation> results(requests.size());
  while (!generator.is_idle()) {
    for (Generator::Finished& finished : generator.step()) {
      if (finished.failure) std::rethrow_exception(finished.failure);
      results[finished.id] = std::move(finished.generation);
    }
  }
  return results;
}

void Session::rewind(int64_t length) {
  require(length >= 0 && length <= this->length(), "cannot rewind to {} of {} tokens", length,
          this->length());
  tokens_.resize(length);
  cache_.truncate(length);
}

std::span<const int32_t> Session::reuse_prefix(std::span<const int32_t> wanted) {
  model_.check_rows(wanted);
  transformer_.check(wanted, 0, capacity());
  const int64_t shared =
      std::ranges::mismatch(tokens_, wanted.first(wanted.size() - 1)).in1 - tokens_.begin();
  rewind(shared);
  return wanted.subspan(shared);
}

Session Session::fork(int64_t length) const {
  require(length >= 0, "cannot keep {} tokens", length);
  Session copy(model_, {backend_, capacity(), chunk_, cancelled_, runs_whole_blocks_, shard_,
                        in_fixed_order_});
  copy.tokens_.assign(tokens_.begin(), tokens_.begin() + std::min(length, this->length()));
  copy.cache_ = cache_.clone(length);
  return copy;
}

std::vector<float> Session::score(std::span<const int32_t> tokens) {
  require(length() > 0, "there are no tokens for those to continue");
  std::vector<float> scores(tokens.size());
  const int64_t before = length();
  const Generation result = generate(
      tokens,
      {.max_tokens = 0, .sampling = Sampling(), .scored_prompt_tokens = std::ssize(tokens)});
  rewind(before);
  std::ranges::transform(result.prompt_logprobs, scores.begin(),
                         [](const Logprobs& each) { return each.chosen.logprob; });
  return scores;
}

}  // namespace ingot::runtime
