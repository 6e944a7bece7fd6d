#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/text/tokenizer_spec.h"

namespace ingot::runtime {

struct ByteRange {
  size_t begin;
  size_t end;
};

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

  // `text` must be valid UTF-8. The segments point into it. No byte of the `literal` ranges, which
  // are sorted and disjoint, becomes part of a special token.
  std::vector<Segment> split(std::string_view text, std::span<const ByteRange> literal) const;

  bool has_special() const;

 private:
  const AddedToken* longest_prefix_of(std::string_view text) const;

  std::vector<AddedToken> tokens_;  // Sorted by content.
  std::array<bool, 256> is_first_byte_{};
};

}  // namespace ingot::runtime
