#include "runtime/session.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/names.h"
#include "core/random.h"
#include "runtime/cpu/backend.h"
#include "runtime/text/text_stream.h"

namespace ingot::runtime {

std::string_view name_of(StopReason reason) {
  constexpr Names<StopReason, 3> kNames = {{
      {StopReason::kStopToken, "stop_token"},
      {StopReason::kMaxTokens, "max_tokens"},
      {StopReason::kContextFull, "context_full"},
  }};
  return name_in(kNames, reason);
}

Session::Session(Model model, const SessionOptions& options)
    : model_(std::move(model)),
      backend_(options.backend ? options.backend : cpu::make_backend()),
      transformer_(model_.transformer().on(backend_->device())),
      chunk_(options.chunk.value_or(backend_->device() != nullptr ? 2048 : 192)),
      cache_(model_.data().info,
             options.context == 0 ? model_.spec().max_positions : options.context),
      next_logits_(Tensor::empty(DType::kF32, {1, model_.spec().vocabulary}, backend_->device())),
      host_logits_(next_logits_.device() != nullptr
                       ? Tensor::empty(DType::kF32, next_logits_.shape())
                       : next_logits_) {
  require(chunk_ >= 1, "a chunk holds at least one token, not {}", chunk_);
}

void Session::run_chunks(std::span<const int32_t> tokens,
                         const std::function<void(int64_t, const Tensor&)>& consume) {
  transformer_.check({&cache_, tokens});
  for (int64_t first = 0; first < std::ssize(tokens); first += chunk_) {
    const auto chunk = tokens.subspan(first, std::min(chunk_, std::ssize(tokens) - first));
    consume(first, transformer_.states(*backend_, {{{&cache_, chunk}}}, workspace_));
  }
}

void Session::advance(std::span<const int32_t> tokens) {
  run_chunks(tokens, [&](int64_t first, const Tensor& states) {
    if (first + states.rows() < std::ssize(tokens)) return;
    transformer_.logits(*backend_, states.slice_rows(states.rows() - 1, 1), next_logits_);
  });
}

std::span<const float> Session::feed(std::span<const int32_t> tokens) {
  backend_->run_together([&] { advance(tokens); });
  if (next_logits_.device() != nullptr) next_logits_.copy_to(host_logits_);
  return host_logits_.values();
}

Tensor Session::feed_all(std::span<const int32_t> tokens) {
  Tensor logits;
  run_chunks(tokens, [&](int64_t first, const Tensor& states) {
    if (!logits)
      logits = Tensor::empty(DType::kF32, {std::ssize(tokens), model_.spec().vocabulary},
                             backend_->device());
    Tensor rows = logits.slice_rows(first, states.rows());
    transformer_.logits(*backend_, states, rows);
  });
  return logits;
}

Generation Session::generate(std::span<const int32_t> prompt, const GenerateOptions& options,
                             const TextCallback& on_text) {
  require(!prompt.empty(), "the prompt is empty");
  require(options.max_tokens >= 0, "max_tokens must be 0 or more, not {}", options.max_tokens);
  const GenerationDefaults& defaults = model_.data().info.generation;
  const Sampling sampling = options.sampling.value_or(defaults.sampling);
  sampling.check();
  Random random(options.seed);
  std::optional<TextStream> stream;
  if (model_.has_tokenizer())
    stream.emplace(model_.tokenizer(), DecodeOptions{.continuation = true});
  Generation result;
  const auto emit = [&](const std::string& piece) {
    result.text += piece;
    if (on_text) on_text(piece);
  };

  // Appends tokens, and chooses the next one if another may follow.
  const auto step = [&](std::span<const int32_t> tokens) {
    std::optional<int32_t> next;
    backend_->run_together([&] {
      advance(tokens);
      if (std::ssize(result.tokens) == options.max_tokens) return;
      if (cache_.length() == cache_.capacity()) {
        result.stop_reason = StopReason::kContextFull;
        return;
      }
      backend_->choose_tokens(next_logits_, sampling, {{random.uniform()}}, {&next.emplace(), 1});
    });
    return next;
  };

  for (std::optional<int32_t> next = step(prompt); next; next = step({&result.tokens.back(), 1})) {
    const int32_t token = *next;
    if (std::ranges::count(defaults.stop_tokens, token) > 0) {
      result.stop_reason = StopReason::kStopToken;
      break;
    }
    result.tokens.push_back(token);
    if (stream) emit(stream->push(token));
  }
  if (stream) emit(stream->flush());
  return result;
}

Generation Session::generate(std::string_view prompt, const GenerateOptions& options,
                             const TextCallback& on_text) {
  // Only the start of a conversation takes the tokenizer's opening token.
  return generate(model_.tokenizer().encode(prompt, {.post_process = length() == 0}), options,
                  on_text);
}

}  // namespace ingot::runtime
