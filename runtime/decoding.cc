#include "runtime/decoding.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "core/standard_floats.h"
#include "runtime/model/health.h"

namespace ingot::runtime {
namespace {

bool offers_a_choice(std::span<const float> logits) {
  return std::ranges::all_of(logits, [](float logit) { return logit < INFINITY; }) &&
         std::ranges::any_of(logits, [](float logit) { return logit > -INFINITY; });
}

}  // namespace

Decoding::Decoding(Generator::Id id, const Request& request)
    : id_(id),
      session_(*request.session),
      options_(request.options),
      on_text_(request.on_text),
      sampling_(options_.sampling ? *options_.sampling : sampling_of(session_.model_.generation())),
      rules_(session_.model_.generation(), options_.stop_tokens, options_.stop_strings),
      random_(options_.seed),
      drafter_(options_.speculation, session_),
      stop_strings_(rules_.stop_strings()),
      start_(session_.length()),
      pass_(request.prompt.begin(), request.prompt.end()) {
  require(!request.prompt.empty(), "the prompt is empty");
  require(request.options.max_tokens >= 0, "max_tokens must be 0 or more, not {}",
          request.options.max_tokens);
  const Session* draft = request.options.speculation.draft;
  require(draft == nullptr || (!session_.shard_ && !draft->shard_),
          "a model that is split among ranks cannot have a draft model, or be one");
  const int64_t top = options_.logprobs.value_or(0);
  require(top >= 0 && top <= kMostTopLogprobs, "a token can have 0 to {} top logprobs, not {}",
          kMostTopLogprobs, top);
  const int64_t scored = options_.scored_prompt_tokens;
  require(scored >= 0 && scored <= std::ssize(pass_) - (start_ == 0 ? 1 : 0),
          "cannot score {} of the prompt's {} tokens: each needs one before it", scored,
          pass_.size());
  require(!session_.shard_ || (!options_.logprobs && scored == 0),
          "a model that is split among ranks gives no logprobs");
  if (options_.constraint) matcher_ = options_.constraint->start();
  sampling_.check();
  session_.check(request.prompt);
  if (session_.model_.has_tokenizer() || !rules_.stop_strings().empty())
    stream_.emplace(session_.model_.tokenizer(), DecodeOptions{.continuation = true});
}

bool Decoding::read_prompt(bool is_alone) {
  if (session_.length() == start_) session_.appending(pass_, [] {});
  session_.cache_.expect(session_.length());
  if (std::ssize(result_.prompt_logprobs) < options_.scored_prompt_tokens) {
    score_prompt();
    return false;
  }
  const int64_t unread = std::ssize(session_.unread());
  const int64_t most_in_pass =
      is_alone && room() > 0 ? std::min(session_.chunk_, session_.cache_.most_rows()) : 1;
  if (unread > most_in_pass)
    session_.catch_up(session_.length() - std::max<int64_t>(unread - session_.chunk_, 1));
  if (std::ssize(session_.unread()) > most_in_pass) return false;
  stop_at_limits();
  return !is_done_;
}

void Decoding::score_prompt() {
  constexpr int64_t kRowsAtOnce = 32;  // Each is as long as the vocabulary.
  std::vector<Logprobs>& scores = result_.prompt_logprobs;
  KvCache& cache = session_.cache_;
  const int64_t left = options_.scored_prompt_tokens - std::ssize(scores);
  // Of the token whose logits score the next.
  const int64_t position = session_.length() - left - 1;
  cache.truncate(position);
  if (cache.length() < position)
    return session_.catch_up(std::min(position, cache.length() + session_.chunk_));
  session_.stop_if_cancelled();
  const int64_t count = std::min({left, session_.chunk_, cache.most_rows()});
  const Tensor& states = session_.last_states({{{&cache, session_.unread().first(count)}}}, count);
  Backend& backend = *session_.backend_;
  for (int64_t first = 0; first < count; first += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, count - first);
    Tensor logits =
        Tensor::empty(DType::kF32, {rows, session_.model_.spec().vocabulary}, backend.device());
    session_.transformer_.logits(backend, states.slice_rows(first, rows), logits);
    logits = logits.on_host();
    scores.resize(scores.size() + rows);
    backend.threads().for_each(rows, [&](int64_t row) {
      scores.end()[row - rows] =
          logprobs_of({logits.row(row), logits.row(row + 1)},
                      session_.tokens_[position + first + row + 1], options_.logprobs.value_or(0));
    });
  }
}

Continuation Decoding::next_pass() {
  session_.stop_if_cancelled();
  pass_.assign(session_.unread().begin(), session_.unread().end());
  guesses_ = drafter_.guess(
      session_.tokens(), std::min(room() - 1, session_.cache_.longest_alike() - session_.length()));
  if (!guesses_.empty()) session_.cache_.mark(session_.length(), KvCache::Mark::kBeforeGuesses);
  pass_.insert(pass_.end(), guesses_.begin(), guesses_.end());
  chosen_.resize(guesses_.size() + 1);
  // A token takes the same draw whichever pass chooses it.
  while (draws_.size() < chosen_.size()) draws_.push_back(random_.uniform());
  return {&session_.cache_, pass_};
}

void Decoding::choose(Tensor& logits) {
  try {
    if (session_.transformer_.has_head()) sample(logits);
  } catch (const Error& error) {
    // The sampler finds logits that are not finite, but only the model can say why they are not.
    if (error.code() != ErrorCode::kNumeric) throw;
    fail_on_logits_of(session_.model_.data());
  }
  session_.transformer_.announce(chosen_);
}

void Decoding::sample(Tensor& logits) {
  if (sampling_.repetition_penalty == 1 && !rules_.change_logits() &&
      options_.logit_processors.empty() && !matcher_ && !options_.logprobs) {
    return session_.backend_->choose_tokens(logits, sampling_,
                                            std::span(draws_).first(chosen_.size()), chosen_);
  }
  Tensor rows = logits.on_host();
  earlier_.assign(session_.tokens_.begin(), session_.tokens_.end());
  logprobs_.clear();
  for (size_t i = 0; i < chosen_.size(); ++i) {
    const std::span<float> row = rows.values().subspan(i * rows.columns(), rows.columns());
    const auto own = options_.logprobs ? std::vector(row.begin(), row.end()) : std::vector<float>();
    chosen_[i] = choose_on_host(i, row);
    if (options_.logprobs) logprobs_.push_back(logprobs_of(own, chosen_[i], *options_.logprobs));
    if (rules_.is_stop(chosen_[i])) return;
    if (matcher_) {
      matcher_->accept(chosen_[i]);
      ++matched_;
    }
    // The later rows follow a token that will not be taken.
    if (i == guesses_.size() || chosen_[i] != guesses_[i] || (matcher_ && matcher_->is_over()))
      return;
    earlier_.push_back(chosen_[i]);
  }
}

int32_t Decoding::choose_on_host(size_t index, std::span<float> logits) {
  const size_t written = result_.tokens.size() + index;
  rules_.apply(earlier_, static_cast<int64_t>(written), sampling_.repetition_penalty, logits);
  for (const LogitProcessor& process : options_.logit_processors) {
    const StandardFloats mode;            // The processor may change it.
    if (!offers_a_choice(logits)) break;  // That is the model's fault, which the sampler reports.
    process(std::span(earlier_).last(written), logits);
    require(offers_a_choice(logits),
            "after {} tokens, a logit processor forbids every token, or gives one a NaN or plus "
            "infinity",
            written);
  }
  if (matcher_) {
    matcher_->restrict(logits, rules_.stop_tokens());
    require(std::ranges::any_of(logits, [](float logit) { return logit != -INFINITY; }),
            "after {} tokens, the constraint allows none that the model can write", written);
  }
  return choose_token(logits, sampling_, draws_[index]);
}

// Takes the chosen tokens up to the first that was not guessed.
void Decoding::accept() {
  const int64_t right = std::ranges::mismatch(guesses_, chosen_).in1 - guesses_.begin();
  drafter_.learn(std::span(chosen_).first(right + 1));
  result_.guessed_tokens += std::ssize(guesses_);
  result_.right_guesses += right;
  draws_.erase(draws_.begin(), draws_.begin() + right + 1);
  session_.cache_.truncate(session_.length() + right);
  for (int64_t i = 0; i <= right && !is_done_; ++i) append(i);
}

Generator::Finished Decoding::finish() noexcept {
  if (result_.tokens.empty() && (failure_ || !is_done_)) session_.tokens_.resize(start_);
  // The cache keeps no guess that the conversation does not have.
  session_.cache_.truncate(session_.length());
  return {id_, std::move(result_), failure_};
}

int64_t Decoding::room() const {
  return std::min(options_.max_tokens - std::ssize(result_.tokens),
                  session_.capacity() - session_.length());
}

void Decoding::append(size_t index) {
  const int32_t token = chosen_[index];
  if (rules_.is_stop(token)) {
    if (options_.logprobs) result_.stop_logprobs = std::move(logprobs_[index]);
    return stop(StopReason::kStopToken);
  }
  if (options_.logprobs) result_.logprobs.push_back(std::move(logprobs_[index]));
  session_.tokens_.push_back(token);
  result_.tokens.push_back(token);
  if (stream_ && token >= session_.model_.tokenizer().size()) ++result_.textless_tokens;
  if (stream_) emit(stop_strings_.push(stream_->push(token)));
  if (stop_strings_.found()) return stop(StopReason::kStopString);
  // A rank without the head has not seen the token yet.
  if (matcher_ && matched_ < std::ssize(result_.tokens)) {
    matcher_->accept(token);
    ++matched_;
  }
  if (matcher_ && matched_ == std::ssize(result_.tokens) && matcher_->is_over())
    return stop(StopReason::kStopToken);
  stop_at_limits();
}

void Decoding::stop_at_limits() {
  if (room() > 0) return;
  stop(std::ssize(result_.tokens) == options_.max_tokens ? StopReason::kMaxTokens
                                                         : StopReason::kContextFull);
}

void Decoding::stop(StopReason reason) {
  is_done_ = true;
  std::string rest = stream_ ? stop_strings_.push(stream_->flush()) : "";
  result_.stop_reason = stop_strings_.found() ? StopReason::kStopString : reason;
  if (stream_) emit(rest.append(stop_strings_.flush()));
}

void Decoding::emit(const std::string& piece) {
  result_.text += piece;
  const StandardFloats mode;  // The callback may change it.
  if (on_text_) on_text_(piece);
}

}  // namespace ingot::runtime
