#include "runtime/text/nfc.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

// Covers each character of Unicode 10 to 17 that has a combining class or takes part in a canonical
// composition, and no such one of Unicode 9. A newer utf8proc may need more rows, which
// `check_tokenizer.py --exhaustive` reveals.
constexpr auto kAfterUnicode9 = std::to_array<CharacterRange>({
    {0x07FD, 0x07FD},   {0x0897, 0x089F},   {0x08CA, 0x08D3},   {0x09FE, 0x09FE},
    {0x0C3C, 0x0C3C},   {0x0D3B, 0x0D3C},   {0x0EBA, 0x0EBA},   {0x1715, 0x1715},
    {0x1ABF, 0x1AEB},   {0x1DF6, 0x1DFA},   {0xA82C, 0xA82C},   {0x105C0, 0x105FF},
    {0x10D24, 0x10D6D}, {0x10EAB, 0x10F85}, {0x11070, 0x11070}, {0x1133B, 0x1133B},
    {0x11380, 0x113FF}, {0x1145E, 0x1145E}, {0x11839, 0x1183A}, {0x11900, 0x11A99},
    {0x11D42, 0x11F42}, {0x16100, 0x1613F}, {0x16D40, 0x16D7F}, {0x16FF0, 0x16FF1},
    {0x1E08F, 0x1E6F5},
});

// Nothing below U+0300 changes in NFC, or joins the character before it.
constexpr char32_t kFirstMark = 0x300;

int combining_class(int32_t character) { return utf8proc_get_property(character)->combining_class; }

// Normalizes a stretch that nothing outside it affects, appends it to `result`, and empties it.
void flush(std::vector<char32_t>& stretch, bool composes, std::string& result) {
  if (composes && stretch.size() == 1 && stretch[0] < kFirstMark) {
    append_character(stretch[0], result);
    stretch.clear();
  }
  if (stretch.empty()) return;

  std::vector<int32_t> parts;
  for (const char32_t character : stretch) {
    std::array<int32_t, 4> buffer{};  // Unicode's longest canonical decomposition.
    const auto count = utf8proc_decompose_char(static_cast<int32_t>(character), buffer.data(),
                                               buffer.size(), UTF8PROC_DECOMPOSE, nullptr);
    parts.insert(parts.end(), buffer.begin(), buffer.begin() + count);
  }
  stretch.clear();

  // utf8proc would order the marks too, but in quadratic time.
  for (auto begin = parts.begin(); begin != parts.end();) {
    begin = std::find_if(begin, parts.end(), combining_class);
    const auto end = std::find_if_not(begin, parts.end(), combining_class);
    std::ranges::stable_sort(begin, end, {}, combining_class);
    begin = end;
  }

  constexpr auto kCompose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  if (composes) parts.resize(utf8proc_normalize_utf32(parts.data(), std::ssize(parts), kCompose));
  for (const int32_t part : parts) append_character(part, result);
}

std::string normalized(std::string_view text, bool composes) {
  std::string result;
  result.reserve(text.size());
  std::vector<char32_t> stretch;
  for (size_t offset = 0; offset < text.size();) {
    const char32_t character = next_character(text, offset);
    const bool untouched = character >= kFirstMark && is_in(kAfterUnicode9, character);
    if (character < kFirstMark || untouched) flush(stretch, composes, result);
    if (untouched) {
      append_character(character, result);
    } else {
      stretch.push_back(character);
    }
  }
  flush(stretch, composes, result);
  return result;
}

}  // namespace

std::string to_nfc(std::string_view text) { return normalized(text, /*composes=*/true); }

std::string to_nfd(std::string_view text) { return normalized(text, /*composes=*/false); }

}  // namespace ingot::runtime
