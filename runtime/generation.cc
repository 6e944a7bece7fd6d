// Session's loop of generation. Each pass runs every unfinished session's newest token, and its
// guesses at those that follow.

#include "runtime/generation.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/error.h"
#include "core/names.h"
#include "core/random.h"
#include "core/standard_floats.h"
#include "runtime/guesser.h"
#include "runtime/model/health.h"
#include "runtime/model/token_rules.h"
#include "runtime/session.h"
#include "runtime/text/stop_strings.h"
#include "runtime/text/text_stream.h"

namespace ingot::runtime {

namespace {

// The sampler finds logits that are not finite, but only the model can say why they are not.
void run_and_explain(Backend& backend, const std::function<void()>& pass, const Model& model) {
  try {
    backend.run_together(pass);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNumeric) throw;
    fail_on_logits_of(model.data());
  }
}

}  // namespace

std::string_view name_of(StopReason reason) {
  constexpr Names<StopReason, 4> kNames = {{
      {StopReason::kStopToken, "stop_token"},
      {StopReason::kMaxTokens, "max_tokens"},
      {StopReason::kContextFull, "context_full"},
      {StopReason::kStopString, "stop_string"},
  }};
  return name_in(kNames, reason);
}

Sampling sampling_of(const GenerationDefaults& defaults, const SamplingChanges& changes) {
  if (!changes.temperature) refuse_unsupported_rules(defaults);
  return changes.applied_to(defaults.sampling);
}

// One request's progress.
class Session::Writer {
 public:
  // Checks the request, and changes nothing.
  explicit Writer(const Request& request)
      : request_(request),
        session_(*request.session),
        defaults_(session_.model_.data().info.generation),
        sampling_(request.options.sampling ? *request.options.sampling : sampling_of(defaults_)),
        rules_(defaults_, request.options.stop_tokens, request.options.stop_strings),
        random_(request.options.seed),
        guesser_(request.options.speculation, session_),
        stop_strings_(rules_.stop_strings()),
        start_(session_.length()) {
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

  // Alone, a prompt's last chunk shares the first pass. In company only its last token does.
  void start(bool is_alone) {
    session_.appending(request_.prompt, [&] {
      stop_at_limits();
      is_alone && !is_done_ ? session_.catch_up_to_last_chunk()
                            : session_.catch_up(session_.length() - 1);
    });
  }

  bool is_done() const { return is_done_; }
  int64_t predictions() const { return std::ssize(chosen_); }

  Continuation next_pass() {
    session_.stop_if_cancelled();
    pass_.assign(session_.unread().begin(), session_.unread().end());
    guesses_ = guesser_.guess(session_.tokens(), room() - 1);
    pass_.insert(pass_.end(), guesses_.begin(), guesses_.end());
    chosen_.resize(guesses_.size() + 1);
    // A token takes the same draw whichever pass chooses it.
    while (draws_.size() < chosen_.size()) draws_.push_back(random_.uniform());
    return {&session_.cache_, pass_};
  }

  void choose(Tensor& logits) {
    if (session_.transformer_.has_head()) sample(logits);
    session_.transformer_.announce(chosen_);
  }

  void sample(Tensor& logits) {
    const auto draws = std::span(draws_).first(chosen_.size());
    if (sampling_.repetition_penalty == 1 && !rules_.change_logits())
      return session_.backend_->choose_tokens(logits, sampling_, draws, chosen_);
    Tensor rows = logits.on_host();
    earlier_.assign(session_.tokens_.begin(), session_.tokens_.end());
    for (size_t i = 0; i < chosen_.size(); ++i) {
      if (i > 0) earlier_.push_back(guesses_[i - 1]);
      const std::span<float> row = rows.values().subspan(i * rows.columns(), rows.columns());
      rules_.apply(earlier_, std::ssize(result_.tokens) + static_cast<int64_t>(i),
                   sampling_.repetition_penalty, row);
      chosen_[i] = choose_token(row, sampling_, draws[i]);
    }
  }

  // Takes the chosen tokens up to the first that was not guessed.
  void accept() {
    const int64_t right = std::ranges::mismatch(guesses_, chosen_).in1 - guesses_.begin();
    guesser_.learn(right);
    result_.guessed_tokens += std::ssize(guesses_);
    result_.right_guesses += right;
    draws_.erase(draws_.begin(), draws_.begin() + right + 1);
    session_.cache_.truncate(session_.length() + right);
    for (int64_t i = 0; i <= right && !is_done_; ++i) append(chosen_[i]);
  }

  // Whatever happened, the cache keeps no guess that the conversation does not have.
  void drop_guesses() { session_.cache_.truncate(session_.length()); }

  // After an exception.
  void abandon() {
    if (result_.tokens.empty() && !is_done_) session_.rewind(start_);
    drop_guesses();
  }

  Generation take_result() { return std::move(result_); }

 private:
  int64_t room() const {
    return std::min(request_.options.max_tokens - std::ssize(result_.tokens),
                    session_.capacity() - session_.length());
  }

  void append(int32_t token) {
    if (rules_.is_stop(token)) return stop(StopReason::kStopToken);
    session_.tokens_.push_back(token);
    result_.tokens.push_back(token);
    if (stream_ && token >= session_.model_.tokenizer().size()) ++result_.textless_tokens;
    if (stream_) emit(stop_strings_.push(stream_->push(token)));
    stop_strings_.found() ? stop(StopReason::kStopString) : stop_at_limits();
  }

  void stop_at_limits() {
    if (room() > 0) return;
    stop(std::ssize(result_.tokens) == request_.options.max_tokens ? StopReason::kMaxTokens
                                                                   : StopReason::kContextFull);
  }

  void stop(StopReason reason) {
    is_done_ = true;
    std::string rest = stream_ ? stop_strings_.push(stream_->flush()) : "";
    result_.stop_reason = stop_strings_.found() ? StopReason::kStopString : reason;
    if (stream_) emit(rest.append(stop_strings_.flush()));
  }

  void emit(const std::string& piece) {
    result_.text += piece;
    const StandardFloats mode;  // The callback may change it.
    if (request_.on_text) request_.on_text(piece);
  }

  const Request& request_;
  Session& session_;
  const GenerationDefaults& defaults_;
  Sampling sampling_;
  TokenRules rules_;
  Random random_;
  Guesser guesser_;
  StopStrings stop_strings_;
  int64_t start_;
  std::optional<TextStream> stream_;
  std::vector<int32_t> pass_;
  std::span<const int32_t> guesses_;
  std::vector<int32_t> chosen_;
  std::vector<double> draws_;
  std::vector<int32_t> earlier_;
  Generation result_;
  bool is_done_ = false;
};

std::vector<Generation> Session::generate_together(std::span<const Request> requests) {
  const StandardFloats mode;
  std::vector<Writer> writers;
  writers.reserve(requests.size());
  std::set<const Session*> sessions;
  for (const Request& request : requests) {
    require(request.session != nullptr && sessions.insert(request.session).second,
            "each request needs a session of its own");
    const Session& first = *requests.front().session;
    require(&request.session->model_.data() == &first.model_.data() &&
                request.session->backend_ == first.backend_ &&
                request.session->shard_ == first.shard_,
            "sessions that generate together must share a model and a back end");
    writers.emplace_back(request);
  }
  for (const Request& request : requests) {
    require(!sessions.contains(request.options.speculation.draft),
            "a session cannot both generate and draft");
  }

  std::vector<Writer*> active;
  for (Writer& writer : writers) active.push_back(&writer);
  std::vector<Continuation> batch;
  const auto run_pass = [&] {
    Session& runner = *requests.front().session;  // Its buffers serve them all.
    int64_t rows = 0;
    for (const Writer* writer : active) rows += writer->predictions();
    runner.predict(batch, rows);
    if (active.size() == 1) return active.front()->choose(runner.logits_);
    for (int64_t first = 0; Writer* writer : active) {
      Tensor own = runner.logits_.slice_rows(first, writer->predictions());
      writer->choose(own);
      first += writer->predictions();
    }
  };
  std::vector<Generation> results;
  results.reserve(writers.size());
  try {
    for (Writer& writer : writers) writer.start(writers.size() == 1);
    while (std::erase_if(active, std::mem_fn(&Writer::is_done)), !active.empty()) {
      batch.clear();
      for (Writer* writer : active) batch.push_back(writer->next_pass());
      run_and_explain(*requests.front().session->backend_, std::cref(run_pass),
                      requests.front().session->model_);
      for (Writer* writer : active) writer->accept();
    }
  } catch (...) {
    for (Writer& writer : writers) writer.abandon();
    throw;
  }
  for (Writer& writer : writers) {
    writer.drop_guesses();
    results.push_back(writer.take_result());
  }
  return results;
}

}  // namespace ingot::runtime
