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
      sampling_(options_.sampling ? *options_.sampling
                                  : sampling_of(session_.model_.data().info.generation)),
      rules_(session_.model_.data().info.generation, options_.stop_tokens, options_.stop_strings),
      random_(options_.seed),
      drafter_(options_.speculation, session_),
      stop_strings_(rules_.stop_strings()),
      start_(session_.length()),
      pass_(request.prompt.begin(), request.prompt.end()) {
  require(!request.prompt.empty(), "the prompt is empty");
  require(request.options.max_tokens >= 0, "max_tokens must be 0 or more, not {}",
          request.options.max_tokens);
  require(!session_.shard_ || request.options.speculation.draft == nullptr,
          "a model that is split among ranks cannot have a draft model");
  sampling_.check();
  session_.check(request.prompt);
  if (session_.model_.has_tokenizer() || !rules_.stop_strings().empty())
    stream_.emplace(session_.model_.tokenizer(), DecodeOptions{.continuation = true});
}

bool Decoding::read_prompt(bool is_alone) {
  if (session_.length() == start_) session_.appending(pass_, [] {});
  session_.cache_.expect(session_.length());
  const int64_t unread = std::ssize(session_.unread());
  const int64_t most_in_pass =
      is_alone && room() > 0 ? std::min(session_.chunk_, session_.cache_.most_rows()) : 1;
  if (unread > most_in_pass)
    session_.catch_up(session_.length() - std::max<int64_t>(unread - session_.chunk_, 1));
  if (std::ssize(session_.unread()) > most_in_pass) return false;
  stop_at_limits();
  return !is_done_;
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
  const auto draws = std::span(draws_).first(chosen_.size());
  if (sampling_.repetition_penalty == 1 && !rules_.change_logits() &&
      options_.logit_processors.empty())
    return session_.backend_->choose_tokens(logits, sampling_, draws, chosen_);
  Tensor rows = logits.on_host();
  earlier_.assign(session_.tokens_.begin(), session_.tokens_.end());
  for (size_t i = 0; i < chosen_.size(); ++i) {
    const std::span<float> row = rows.values().subspan(i * rows.columns(), rows.columns());
    const size_t written = result_.tokens.size() + i;
    rules_.apply(earlier_, static_cast<int64_t>(written), sampling_.repetition_penalty, row);
    for (const LogitProcessor& process : options_.logit_processors) {
      const StandardFloats mode;         // The processor may change it.
      if (!offers_a_choice(row)) break;  // That is the model's fault, which the sampler reports.
      process(std::span(earlier_).last(written), row);
      require(offers_a_choice(row),
              "after {} tokens, a logit processor forbids every token, or gives one a NaN or plus "
              "infinity",
              written);
    }
    chosen_[i] = choose_token(row, sampling_, draws[i]);
    // The later rows follow a token that will not be taken.
    if (i == guesses_.size() || chosen_[i] != guesses_[i] || rules_.is_stop(chosen_[i])) return;
    earlier_.push_back(chosen_[i]);
  }
}

// Takes the chosen tokens up to the first that was not guessed.
void Decoding::accept() {
  const int64_t right = std::ranges::mismatch(guesses_, chosen_).in1 - guesses_.begin();
  drafter_.learn(right);
  result_.guessed_tokens += std::ssize(guesses_);
  result_.right_guesses += right;
  draws_.erase(draws_.begin(), draws_.begin() + right + 1);
  session_.cache_.truncate(session_.length() + right);
  for (int64_t i = 0; i <= right && !is_done_; ++i) append(chosen_[i]);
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

void Decoding::append(int32_t token) {
  if (rules_.is_stop(token)) return stop(StopReason::kStopToken);
  session_.tokens_.push_back(token);
  result_.tokens.push_back(token);
  if (stream_ && token >= session_.model_.tokenizer().size()) ++result_.textless_tokens;
  if (stream_) emit(stop_strings_.push(stream_->push(token)));
  stop_strings_.found() ? stop(StopReason::kStopString) : stop_at_limits();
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
