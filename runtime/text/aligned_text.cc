#include "runtime/text/aligned_text.h"

#include <utf8proc.h>

#include "core/error.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

// NFKC turns the 3 bytes of U+FDFA into 33, and marking its spaces makes that 39. Without a bound,
// a file's steps could each multiply the text.
constexpr size_t kMostGrowth = 32;

}  // namespace

AlignedText::AlignedText(std::string_view text, size_t first, bool keeps_origins)
    : keeps_origins_(keeps_origins), most_bytes_(kMostGrowth * text.size()), text_(text) {
  for (size_t end = 0; keeps_origins && end < text.size();) {
    const size_t begin = end;
    next_character(text, end);
    origins_.resize(end, {first + begin, first + end});
  }
}

AlignedText AlignedText::emptied() const { return {keeps_origins_, most_bytes_}; }

void AlignedText::append(std::string_view bytes, const AlignedText& source, ByteRange range) {
  if (bytes.empty()) return;
  if (text_.size() + bytes.size() > most_bytes_)
    fail(ErrorCode::kUnsupported, "the normalizer makes a text over {} times as long", kMostGrowth);
  text_ += bytes;
  if (!keeps_origins_) return;
  if (bytes != std::string_view(source.text_).substr(range.begin, range.end - range.begin)) {
    origins_.resize(text_.size(), source.origin_of(range));
    return;
  }
  for (size_t i = range.begin; i < range.end; ++i) origins_.push_back(source.origins_[i]);
}

void AlignedText::append(const AlignedText& source, ByteRange range) {
  append(std::string_view(source.text_).substr(range.begin, range.end - range.begin), source,
         range);
}

AlignedText AlignedText::by_characters(
    const std::function<void(char32_t, std::string& result)>& rule) const {
  AlignedText result = emptied();
  std::string bytes;
  for (size_t end = 0; end < text_.size(); bytes.clear()) {
    const size_t begin = end;
    rule(next_character(text_, end), bytes);
    result.append(bytes, *this, {begin, end});
  }
  return result;
}

AlignedText AlignedText::by_graphemes(const Rule& rule) const {
  AlignedText result = emptied();
  std::string bytes;
  size_t begin = 0;
  const auto end_unit = [&](size_t end) {
    bytes.clear();
    rule(std::string_view(text_).substr(begin, end - begin), bytes);
    result.append(bytes, *this, {begin, end});
    begin = end;
  };
  int32_t previous = 0;
  int32_t state = 0;
  for (size_t end = 0; end < text_.size();) {
    const size_t at = end;
    const auto character = static_cast<int32_t>(next_character(text_, end));
    if (at > 0 && utf8proc_grapheme_break_stateful(previous, character, &state)) end_unit(at);
    previous = character;
  }
  if (!text_.empty()) end_unit(text_.size());
  return result;
}

}  // namespace ingot::runtime
