#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/text/tokenizer_spec.h"

namespace ingot::runtime {

// Finds added tokens in a text, leftmost and then longest, before BPE can take them apart.
class AddedTokens {
 public:
  // Ordinary text, possibly none, and the added token that follows it.
  struct Segment {
    std::string_view text;
    std::optional<int32_t> token;
  };

  // Contents must be valid UTF-8, and not empty.
  explicit AddedTokens(std::vector<AddedToken> tokens);

  // `text` must be valid UTF-8. The segments point into it.
  std::vector<Segment> split(std::string_view text, bool parse_special) const;

 private:
  const AddedToken* longest_prefix_of(std::string_view text) const;

  std::vector<AddedToken> tokens_;  // Sorted by content.
  std::array<bool, 256> is_first_byte_{};
};

}  // namespace ingot::runtime
