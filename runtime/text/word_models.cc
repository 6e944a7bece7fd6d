#include "runtime/text/word_models.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "core/error.h"
#include "core/io/limits.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

// How far below the least likely token SentencePiece scores an unknown character.
constexpr double kUnknownPenalty = 10;

size_t longest_token(const Vocabulary& vocabulary) {
  size_t longest = 0;
  for (int32_t id = 0; id < vocabulary.id_count(); ++id)
    longest = std::max(longest, vocabulary.token_of(id).value_or("").size());
  limits::check(longest, limits::kNameBytes, "bytes in a token");
  return longest;
}

std::optional<int32_t> find_allowed(const Vocabulary& vocabulary, std::string_view token,
                                    std::span<const int32_t> barred) {
  const std::optional<int32_t> id = vocabulary.find(token);
  return id && std::ranges::binary_search(barred, *id) ? std::nullopt : id;
}

}  // namespace

WordPiece::WordPiece(Vocabulary vocabulary, std::string continuation, std::string_view unknown,
                     int64_t most_characters)
    : vocabulary_(std::move(vocabulary)),
      continuation_(std::move(continuation)),
      unknown_(vocabulary_.find(unknown).value_or(-1)),
      most_characters_(most_characters),
      longest_(longest_token(vocabulary_)) {
  if (unknown_ < 0)
    fail(ErrorCode::kCorrupt, "unk_token needs \"{:.80}\", which is not in the vocabulary",
         unknown);
}

void WordPiece::encode(std::string_view word, std::span<const int32_t> barred,
                       std::vector<WordPart>& parts) const {
  parts.clear();
  bool is_known = std::ranges::count_if(word, starts_character) <= most_characters_;
  std::string token;
  for (size_t begin = 0; is_known && begin < word.size();) {
    token = begin == 0 ? "" : continuation_;
    const size_t marked = token.size();
    token += word.substr(begin, longest_);
    std::optional<int32_t> id;
    for (; token.size() > marked; token.pop_back()) {
      const size_t end = begin + token.size() - marked;
      if (end < word.size() && !starts_character(word[end])) continue;
      id = find_allowed(vocabulary_, token, barred);
      if (id) break;
    }
    is_known = id.has_value();
    begin += token.size() - marked;
    parts.push_back({id.value_or(unknown_), begin});
  }
  if (!is_known) parts = {{unknown_, word.size()}};
}

Unigram::Unigram(Vocabulary vocabulary, int32_t unknown)
    : vocabulary_(std::move(vocabulary)),
      unknown_(unknown),
      unknown_score_(std::numeric_limits<double>::infinity()),
      longest_(longest_token(vocabulary_)) {
  if (vocabulary_.score_count() != vocabulary_.id_count() || unknown >= vocabulary_.id_count())
    fail(ErrorCode::kCorrupt, "unk_id {} is not among the tokens that have a score", unknown);
  for (int32_t id = 0; id < vocabulary_.id_count(); ++id)
    unknown_score_ = std::min(unknown_score_, vocabulary_.score_of(id) - kUnknownPenalty);
}

void Unigram::encode(std::string_view word, std::span<const int32_t> barred,
                     std::vector<WordPart>& parts) const {
  // The best tokens for the bytes before each offset: their score, and the last of them.
  struct Path {
    double score = 0;
    int32_t id = -1;
    uint32_t bytes = 0;
  };
  std::vector<Path> best(word.size() + 1);
  for (size_t begin = 0; begin < word.size(); next_character(word, begin)) {
    // Of two equal paths, the one with the longer last token comes first, and stays.
    const auto offer = [&](int32_t id, double score, size_t end) {
      score += best[begin].score;
      if (best[end].id < 0 || score > best[end].score)
        best[end] = {score, id, static_cast<uint32_t>(end - begin)};
    };
    for (size_t end = begin; end < word.size() && (end == begin || end - begin < longest_);) {
      const bool is_one_character = end == begin;
      next_character(word, end);
      if (const auto id = find_allowed(vocabulary_, word.substr(begin, end - begin), barred)) {
        offer(*id, vocabulary_.score_of(*id), end);
      } else if (is_one_character) {
        offer(unknown_, unknown_score_, end);
      }
    }
  }
  parts.clear();
  for (size_t end = word.size(); end > 0; end -= best[end].bytes) {
    if (best[end].id != unknown_ || parts.empty() || parts.back().id != unknown_)
      parts.push_back({best[end].id, end});
  }
  std::ranges::reverse(parts);
}

}  // namespace ingot::runtime
