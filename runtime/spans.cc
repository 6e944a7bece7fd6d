#include "runtime/spans.h"

#include <algorithm>
#include <array>

#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

// Scripts with no spaces between words, where each token counts as one: from Thai to Myanmar,
// Khmer, and those of China and Japan.
constexpr auto kUnspacedScripts = std::to_array<CharacterRange>(
    {{0x0E00, 0x109F}, {0x1780, 0x17FF}, {0x2E80, 0x9FFF}, {0xF900, 0xFAFF}, {0x20000, 0x3FFFF}});

bool is_in_words(char32_t character) {
  return (is_letter(character) || is_number(character) || is_mark(character)) &&
         !is_in(kUnspacedScripts, character);
}

// Whether a token that starts at `begin` goes on with the word that ends at `end`. Tokenizers
// differ in what a word is, so the text decides: it is a run of letters, digits and marks.
bool continues_word(std::string_view text, size_t end, size_t begin) {
  if (begin != end) return begin < end;
  return is_in_words(previous_character(text, end)) && is_in_words(next_character(text, begin));
}

struct Word {
  ByteRange bytes;
  int64_t first_token;
};

std::vector<Word> words_of(std::string_view text, std::span<const ByteRange> places) {
  std::vector<Word> words;
  for (int64_t token = 0; token < std::ssize(places); ++token) {
    const size_t begin =
        skip_forward(text.substr(0, places[token].end), places[token].begin, is_space);
    if (begin >= places[token].end) continue;
    // Marks that a normalizer has dropped stay with their letter.
    const size_t end =
        skip_forward(text, skip_backward(text, places[token].end, is_space), is_mark);
    if (!words.empty() && continues_word(text, words.back().bytes.end, begin)) {
      words.back().bytes.end = std::max(words.back().bytes.end, end);
    } else {
      // A token of only the space before a word is that word's first.
      const bool is_opened = token > 0 && begin > 0 && text[begin - 1] == ' ' &&
                             places[token - 1].end == begin && places[token - 1].begin == begin - 1;
      words.push_back({{begin, end}, is_opened ? token - 1 : token});
    }
  }
  return words;
}

// A label, apart from its prefix.
struct Tag {
  explicit Tag(std::string_view label) : name(label) {
    if (label.size() < 2 || label[1] != '-' ||
        std::string_view("BIELSU").find(label[0]) == std::string_view::npos)
      return;
    name.remove_prefix(2);
    const bool is_whole = label[0] == 'S' || label[0] == 'U';
    begins = is_whole || label[0] == 'B';
    ends = is_whole || label[0] == 'E' || label[0] == 'L';
  }

  std::string_view name;
  bool begins = false;
  bool ends = false;
};

}  // namespace

std::vector<Span> spans_of(std::string_view text, std::span<const ByteRange> places,
                           const Tensor& scores, std::span<const std::string> labels) {
  std::vector<Span> spans;
  float joined = 0;  // The words of the last span, while the next may still join it.
  for (const Word& word : words_of(text, places)) {
    const float* row = scores.row(word.first_token);
    const float* best = std::max_element(row, row + scores.columns());
    const Tag tag(labels[best - row]);
    if (tag.name == "O") {
      joined = 0;
      continue;
    }
    if (joined == 0 || tag.begins || tag.name != spans.back().label) {
      spans.push_back({word.bytes, tag.name, 0});
      joined = 0;
    }
    Span& span = spans.back();
    span.bytes.end = word.bytes.end;
    span.score += (*best - span.score) / ++joined;
    if (tag.ends) joined = 0;
  }
  return spans;
}

}  // namespace ingot::runtime
