#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/random.h"
#include "runtime/drafter.h"
#include "runtime/generator.h"
#include "runtime/model/token_rules.h"
#include "runtime/session.h"
#include "runtime/text/stop_strings.h"
#include "runtime/text/text_stream.h"

namespace ingot::runtime {

// One request's progress in a Generator. Each pass runs its session's newest token, and its guesses
// at those that follow.
class Decoding {
 public:
  // Checks the request, and changes nothing.
  Decoding(Generator::Id id, const Request& request);

  Generator::Id id() const { return id_; }
  Session& session() const { return session_; }
  const Session* draft() const { return options_.speculation.draft; }
  const Generation& so_far() const { return result_; }
  bool is_over() const { return is_done_ || failure_; }

  // Runs `work`, unless the request is over. An exception then becomes this request's failure.
  template <class Work>
  void attempt(const Work& work) {
    try {
      if (!is_over()) work();
    } catch (...) {
      failure_ = std::current_exception();
      if (!failure_) throw;  // It is no C++ exception: pthread_exit() is unwinding the thread.
    }
  }

  // Reads up to a chunk of the prompt, and says whether what is left can go into a pass. Alone, a
  // prompt's last chunk shares the first pass. In company only its last token does.
  bool read_prompt(bool is_alone);
  // These three are the parts of a pass. It gets logits for its last predictions() tokens.
  Continuation next_pass();
  void choose(Tensor& logits);
  void accept();
  int64_t predictions() const { return std::ssize(chosen_); }

  // Leaves the session in order, wherever the request has come to.
  Generator::Finished finish() noexcept;

 private:
  // Takes the prompt's scores up to a chunk further.
  void score_prompt();
  void sample(Tensor& logits);
  // From the logits of the `index`th of the pass's predictions, which it changes.
  int32_t choose_on_host(size_t index, std::span<float> logits);
  int64_t room() const;
  void append(size_t index);  // That one of chosen_.
  void stop_at_limits();
  void stop(StopReason reason);
  void emit(const std::string& piece);

  Generator::Id id_;
  Session& session_;
  GenerateOptions options_;
  TextCallback on_text_;
  Sampling sampling_;
  TokenRules rules_;
  Random random_;
  Drafter drafter_;
  StopStrings stop_strings_;
  int64_t start_;  // The session's length before the prompt.
  std::optional<TextStream> stream_;
  std::vector<int32_t> pass_;  // The tokens of the next pass; until the first step, the prompt.
  std::span<const int32_t> guesses_;
  std::vector<int32_t> chosen_;     // After the newest token, and after each guess.
  std::vector<double> draws_;       // For each of those.
  std::vector<int32_t> earlier_;    // The conversation with the guesses that have proved right.
  std::vector<Logprobs> logprobs_;  // For each of chosen_, if they are wanted.
  std::unique_ptr<Constraint::Matcher> matcher_;
  int64_t matched_ = 0;  // The new tokens that it has accepted. It may be ahead by right guesses.
  Generation result_;
  bool is_done_ = false;
  std::exception_ptr failure_;
};

}  // namespace ingot::runtime
