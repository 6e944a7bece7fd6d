#include "runtime/text/added_tokens.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "runtime/text/regex.h"
#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

// Rust's \w: letters, marks, decimal digits, connectors, joiners, and the enclosed Latin letters.
// PCRE2 decides, because it has the Unicode version of Rust's regex crate and utf8proc's is newer.
bool is_word(char32_t character) {
  // Never freed, since a host may still be generating as its process exits.
  static const Regex& kWord = *new Regex(
      "[\\p{L}\\p{Nl}\\p{M}\\p{Nd}\\p{Pc}\u200C\u200D"
      "\u24B6-\u24E9\U0001F130-\U0001F149\U0001F150-\U0001F169\U0001F170-\U0001F189]");
  std::string text;
  append_character(character, text);
  bool found = false;
  kWord.for_each_match(text, [&](size_t /*begin*/, size_t /*end*/) { found = true; });
  return found;
}

bool touches_word(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && is_word(previous_character(text, begin))) ||
         (end < text.size() && is_word(next_character(text, end)));
}

}  // namespace

AddedTokens::AddedTokens(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::ranges::stable_sort(tokens_, {}, &AddedToken::content);
  for (const AddedToken& token : tokens_) {
    is_first_byte_[static_cast<uint8_t>(token.content[0])] = true;
  }
}

// The sorted list serves as a trie: tokens that share a prefix are adjacent, the shortest first.
const AddedToken* AddedTokens::longest_prefix_of(std::string_view text) const {
  if (!is_first_byte_[static_cast<uint8_t>(text[0])]) return nullptr;
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> candidates = tokens_;
  for (size_t depth = 0; depth < text.size(); ++depth) {
    const auto byte_at_depth = [depth](const AddedToken& token) {
      return depth < token.content.size() ? static_cast<uint8_t>(token.content[depth]) : -1;
    };
    const int byte = static_cast<uint8_t>(text[depth]);
    candidates = std::ranges::equal_range(candidates, byte, {}, byte_at_depth);
    if (candidates.empty()) break;
    if (candidates.front().content.size() == depth + 1) longest = &candidates.front();
  }
  return longest;
}

bool AddedTokens::has_special() const { return std::ranges::any_of(tokens_, &AddedToken::special); }

std::vector<AddedTokens::Segment> AddedTokens::split(std::string_view text,
                                                     std::span<const ByteRange> literal) const {
  std::vector<Segment> segments;
  size_t done = 0;       // The end of the last token, with the white space that it swallowed.
  size_t space_end = 0;  // Remembered, so that a long run of white space is scanned only once.
  for (size_t offset = 0; offset < text.size();) {
    const AddedToken* token = longest_prefix_of(text.substr(offset));
    bool is_literal = false;
    if (token != nullptr && token->special) {
      while (!literal.empty() && literal.front().end <= offset) literal = literal.subspan(1);
      const size_t end = offset + token->content.size();
      if (!literal.empty() && literal.front().begin < end) {
        const ByteRange& range = literal.front();
        is_literal = range.begin <= offset && end <= range.end;
        // A match across the edge of a range must not hide a token that lies wholly outside it.
        if (!is_literal) {
          token = range.begin > offset
                      ? longest_prefix_of(text.substr(offset, range.begin - offset))
                      : nullptr;
        }
      }
    }
    if (token == nullptr) {
      ++offset;
      continue;
    }
    size_t begin = offset;
    size_t end = begin + token->content.size();
    // As in `tokenizers`, the search goes on from here, even if this match is turned down or
    // swallows white space in which another token begins.
    offset = end;
    if (is_literal) continue;
    if (token->single_word && touches_word(text, begin, end)) continue;

    begin = std::max(begin, done);
    std::string_view before = text.substr(done, begin - done);
    if (token->lstrip) before = before.substr(0, skip_backward(before, before.size(), is_space));
    if (token->rstrip) end = space_end = skip_forward(text, std::max(end, space_end), is_space);
    if (token->lstrip && end <= done) continue;  // Nothing of it is left.
    segments.push_back({before, token->id});
    done = end;
  }
  segments.push_back({text.substr(done), std::nullopt});
  return segments;
}

}  // namespace ingot::runtime
