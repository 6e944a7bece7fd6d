#pragma once

// The two ways in which an encoder's tokenizer cuts one word into tokens.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/vocabulary.h"

namespace ingot::runtime {

// A token, and the byte of its word that it ends before.
struct WordPart {
  int32_t id;
  size_t end;
};

// Takes the longest token that fits, again and again. A word that this cannot finish, or that has
// more than `most_characters`, is one unknown token.
class WordPiece {
 public:
  // Fails with kCorrupt if the vocabulary lacks the unknown token.
  WordPiece(Vocabulary vocabulary, std::string continuation, std::string_view unknown,
            int64_t most_characters);

  // Fills `parts`, for a word of valid UTF-8 that is not empty. `barred` ids, which are sorted,
  // count as missing from the vocabulary.
  void encode(std::string_view word, std::span<const int32_t> barred,
              std::vector<WordPart>& parts) const;

 private:
  Vocabulary vocabulary_;
  std::string continuation_;
  int32_t unknown_;
  int64_t most_characters_;
  size_t longest_;  // The bytes of the longest token.
};

// Finds the tokens with the highest sum of scores. A run of characters that have no token gives one
// unknown token.
class Unigram {
 public:
  // Fails with kCorrupt unless each token has a score, and `unknown` is one of them.
  Unigram(Vocabulary vocabulary, int32_t unknown);

  // As for WordPiece. It takes time in proportion to the word.
  void encode(std::string_view word, std::span<const int32_t> barred,
              std::vector<WordPart>& parts) const;

 private:
  Vocabulary vocabulary_;
  int32_t unknown_;
  double unknown_score_;
  size_t longest_;
};

}  // namespace ingot::runtime
