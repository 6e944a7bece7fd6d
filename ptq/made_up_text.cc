#include "ptq/made_up_text.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::ptq {
namespace {

// Mandelbrot's shift of the ranks. With it, the commonest token has about 4% of a text.
constexpr double kRankShift = 3;
// These are near to what English prose has, for each token.
constexpr double kChanceOfComma = 0.05;
constexpr double kChanceOfFullStop = 0.04;
// Of the words of a pair's second text, the most that repeat the first.
constexpr double kMostShared = 0.4;

// Vocabularies list their alphabet apart, whatever its use, and BERT's has a thousand "[unused0]".
bool is_word_like(std::string_view piece) {
  size_t at = piece.starts_with(' ') ? 1 : 0;
  int characters = 0;
  for (; at < piece.size(); ++characters) {
    const char32_t character = runtime::next_character(piece, at);
    if (!runtime::is_letter(character) && !runtime::is_number(character) &&
        !runtime::is_mark(character))
      return false;
  }
  // A Chinese character takes three bytes, and is a word.
  return characters > 1 || piece == " a" ||
         (characters == 1 && piece.size() > 3 && piece[1] >= '\xE4' && piece[1] <= '\xE9');
}

}  // namespace

MadeUpText::MadeUpText(const runtime::Model& model)
    : makes_pairs_(model.spec().task() == runtime::Task::kClassify &&
                   model.spec().encoder.value().labels.size() == 1) {
  const runtime::Tokenizer& tokenizer = model.tokenizer();
  const int64_t size = std::min<int64_t>(tokenizer.size(), model.spec().vocabulary);
  double sum = 0;
  double rank = kRankShift;
  for (int32_t token = 0; token < size; ++token) {
    if (tokenizer.is_added(token)) continue;
    std::string piece = tokenizer.decode({&token, 1}, {.continuation = true});
    if (!is_word_like(piece)) continue;
    // Single characters are not in order, so each counts as a rare word.
    const bool is_single = piece != " a" &&
                           std::ranges::count_if(piece, runtime::starts_character) == 2 &&
                           piece[0] == ' ';
    sums_.push_back(sum += 1 / (is_single ? static_cast<double>(size) / 4 : rank++));
    pieces_.push_back(std::move(piece));
  }
  require(!pieces_.empty(), "the tokenizer has no words to make up text from; give --data");
}

// The count is even in its logarithm, so most texts are short.
std::vector<size_t> MadeUpText::draw(Random& random, double fewest, double most,
                                     const std::vector<size_t>& topic) const {
  std::vector<size_t> drawn(std::llround(fewest * std::pow(most / fewest, random.uniform())));
  const double shared = topic.empty() ? 0 : kMostShared * random.uniform();
  for (size_t& piece : drawn) {
    piece = random.uniform() < shared
                ? topic[random.below(std::ssize(topic))]
                : std::ranges::lower_bound(sums_, random.uniform() * sums_.back()) - sums_.begin();
  }
  return drawn;
}

std::string MadeUpText::spelled(const std::vector<size_t>& drawn, Random& random) const {
  std::string text;
  for (const size_t piece : drawn) {
    const double draw = text.empty() || !pieces_[piece].starts_with(' ') ? 1 : random.uniform();
    text += draw < kChanceOfComma ? "," : draw < kChanceOfComma + kChanceOfFullStop ? "." : "";
    text += pieces_[piece];
  }
  if (text.starts_with(' ')) text.erase(0, 1);
  return random.below(3) == 0 ? text : text + ".";
}

Example MadeUpText::example(Random& random) const {
  const std::vector<size_t> query = makes_pairs_ ? draw(random, 2, 12, {}) : std::vector<size_t>();
  Example example;
  if (makes_pairs_) example.texts.push_back(spelled(query, random));
  example.texts.push_back(spelled(draw(random, 3, 64, query), random));
  return example;
}

}  // namespace ingot::ptq
