#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::runtime {

// The bytes of a character map. Fails with kCorrupt on a character that is no digit of base 64.
std::string from_base64(std::string_view text);

// SentencePiece's normalization rules, as a "Precompiled" normalizer holds them: a 32-bit size, a
// double-array trie of that many bytes, and then the replacements, each ended by a NUL.
class CharacterMap {
 public:
  // Fails with kCorrupt unless it is that, in base 64.
  explicit CharacterMap(std::string_view base64);

  // Appends what one grapheme becomes.
  void apply(std::string_view grapheme, std::string& result) const;

 private:
  // The replacement for the shortest key that starts `text`.
  std::optional<std::string_view> find(std::string_view text) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace ingot::runtime
