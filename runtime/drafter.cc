#include "runtime/drafter.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "runtime/session.h"

namespace ingot::runtime {
namespace {

constexpr int64_t kShortestMatch = 2;
constexpr int64_t kLongestMatch = 16;
constexpr int64_t kMostGuesses = 64;

// A pass over few tokens takes as long as reading the weights does.
double draft_cost_of(const Speculation& options, const Session& target) {
  if (options.draft == nullptr) return 0;
  const auto bytes_of = [](const Session& session) {
    return static_cast<double>(session.model().data().byte_size());
  };
  return bytes_of(*options.draft) / bytes_of(target);
}

// The probability of the likeliest token. Those far below it are left out, which saves their exp().
double confidence_of(std::span<const float> logits, float largest) {
  double total = 0;
  for (const float logit : logits) {
    if (logit > largest - 8) total += std::exp(logit - largest);
  }
  return 1 / total;
}

}  // namespace

Drafter::Drafter(const Speculation& options, const Session& target)
    : options_(options),
      vocabulary_(target.model().spec().vocabulary),
      costs_(draft_cost_of(options, target), options.draft == nullptr ? 0 : kMostGuesses,
             // A float model's bits vary with the rows of a pass, so no clock may decide those.
             target.model().data().is_quantized()) {
  require(options.max_guesses >= 1 && options.max_guesses <= kMostGuesses,
          "speculation guesses 1 to {} tokens at a time, not {}", kMostGuesses,
          options.max_guesses);
  if (options.draft == nullptr) return;
  const Model& draft = options.draft->model();
  // Embeddings are padded to different sizes, so where there are tokenizers they decide.
  const bool by_text = draft.has_tokenizer() && target.model().has_tokenizer();
  const int64_t drafts = by_text ? draft.tokenizer().size() : draft.spec().vocabulary;
  const int64_t targets = by_text ? target.model().tokenizer().size() : vocabulary_;
  require(drafts == targets, "the draft model has a vocabulary of {}, and the model one of {}",
          drafts, targets);
}

std::span<const int32_t> Drafter::guess(std::span<const int32_t> text, int64_t most) {
  most = std::min(most, options_.max_guesses);
  guesses_.clear();
  round_.reset();
  if (options_.lookup && most > 0) look_up(text, most);
  if (guesses_.empty() && options_.draft != nullptr) draft(text, most);
  return std::span(guesses_).first(round_ ? round_->checked : guesses_.size());
}

void Drafter::learn(std::span<const int32_t> tokens) {
  if (!round_) return;
  const double checking = costs_.time_pass(round_->checked, round_->pass.seconds());
  if (guesses_.empty()) return;
  policy_.learn(std::ssize(tokens), std::ranges::mismatch(guesses_, tokens).in1 - guesses_.begin(),
                round_->drafting_cost + checking);
}

void Drafter::draft(std::span<const int32_t> text, int64_t most) {
  Session& draft = *options_.draft;
  most = std::min(most, draft.capacity() - std::ssize(text));
  if (std::ranges::max(text) >= draft.model().spec().vocabulary) return;
  policy_.start();
  double cost = 0;
  while (std::ssize(guesses_) < most && (!options_.adapts || policy_.wants_more(costs_))) {
    const Stopwatch whole;
    auto unread = guesses_.empty() ? draft.reuse_prefix(text) : std::span(guesses_).last(1);
    const int64_t behind = std::ssize(unread);
    // After a rest the last token goes by itself, so that even a round of one guess is timed.
    if (behind > 2) {
      draft.feed(unread.first(behind - 1));
      unread = unread.last(1);
    }
    const Stopwatch step;
    std::span<const float> logits = draft.feed(unread);
    logits = logits.first(std::min(std::ssize(logits), vocabulary_));
    guesses_.push_back(choose_token(logits, Sampling(), 0));
    policy_.add(confidence_of(logits, logits[guesses_.back()]));
    cost += guesses_.size() == 1 ? costs_.of_first_guess(behind, whole.seconds())
                                 : costs_.of_drafting();
    if (unread.size() == 1) costs_.time_drafting(step.seconds());
  }
  if (options_.adapts) round_ = {policy_.worth_checking(costs_), cost};
}

// Finds the longest earlier match of the text's end, and the latest of several. The longer it is,
// the further it is trusted.
void Drafter::look_up(std::span<const int32_t> text, int64_t most) {
  const int64_t size = std::ssize(text);
  int64_t longest = 0;
  int64_t source = 0;
  for (int64_t end = size - 1; end > 0 && longest < kLongestMatch; --end) {
    int64_t length = 0;
    while (length < std::min(end, kLongestMatch) &&
           text[end - 1 - length] == text[size - 1 - length])
      ++length;
    if (length > longest) {
      longest = length;
      source = end;
    }
  }
  const int64_t count =
      longest == kLongestMatch ? most : std::min(most, longest + 1 - kShortestMatch);
  // A text that repeats itself runs on into the guesses.
  for (int64_t at = source; at < source + count; ++at)
    guesses_.push_back(at < size ? text[at] : guesses_[at - size]);
}

}  // namespace ingot::runtime
