#include "runtime/drafter.h"

#include <algorithm>

#include "core/error.h"
#include "runtime/session.h"

namespace ingot::runtime {
namespace {

constexpr int64_t kShortestMatch = 2;
constexpr int64_t kLongestMatch = 16;
constexpr int64_t kMostGuesses = 64;

}  // namespace

Drafter::Drafter(const Speculation& options, const Session& target)
    : options_(options), vocabulary_(target.model().spec().vocabulary) {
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
  if (options_.lookup && most > 0) look_up(text, most);
  Session* draft = options_.draft;
  were_drafted_ = guesses_.empty() && most > 0 && draft != nullptr &&
                  std::ssize(text) < draft->capacity() &&
                  std::ranges::max(text) < draft->model().spec().vocabulary;
  if (were_drafted_) {
    guesses_ =
        draft->generate(draft->reuse_prefix(text), {std::min(most, draft_length_), Sampling()})
            .tokens;
    guesses_.erase(std::ranges::find_if(guesses_, [&](int32_t id) { return id >= vocabulary_; }),
                   guesses_.end());
  }
  return guesses_;
}

void Drafter::learn(int64_t right) {
  if (were_drafted_) {
    draft_length_ = std::clamp<int64_t>(
        right == std::ssize(guesses_) ? right + 1 : draft_length_ - 1, 1, options_.max_guesses);
  }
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
