#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/added_tokens.h"

namespace ingot::runtime {

// UTF-8 that is being rewritten. It can remember which bytes of the original each of its own came
// from, which is how a token finds its place in a text.
class AlignedText {
 public:
  // Appends to `result` what one unit of text becomes.
  using Rule = std::function<void(std::string_view unit, std::string& result)>;

  // `text` is valid UTF-8, and starts at byte `first` of the original.
  AlignedText(std::string_view text, size_t first, bool keeps_origins);

  const std::string& text() const { return text_; }
  // Of the bytes of a range that is not empty. It needs `keeps_origins`.
  ByteRange origin_of(ByteRange range) const {
    return {origins_[range.begin].begin, origins_[range.end - 1].end};
  }

  // One with no text, to append this one's parts to.
  AlignedText emptied() const;
  // Appends what a range of `source` becomes. If that differs, each of its bytes comes from the
  // whole range. Fails with kUnsupported once the text is far longer than the original.
  void append(std::string_view bytes, const AlignedText& source, ByteRange range);
  void append(const AlignedText& source, ByteRange range);

  AlignedText by_characters(const std::function<void(char32_t, std::string& result)>& rule) const;
  // The units are extended grapheme clusters.
  AlignedText by_graphemes(const Rule& rule) const;

 private:
  AlignedText(bool keeps_origins, size_t most_bytes)
      : keeps_origins_(keeps_origins), most_bytes_(most_bytes) {}

  bool keeps_origins_;
  size_t most_bytes_;
  std::string text_;
  std::vector<ByteRange> origins_;  // For each byte. Each covers whole characters.
};

}  // namespace ingot::runtime
