#include "runtime/text/bert_characters.h"

#include <utf8proc.h>

#include <array>

#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

// Each table covers the characters that Unicode 9 to 17 put into a category, and no earlier one of
// that category. A newer utf8proc may need more rows, which `check_tokenizer.py --exhaustive`
// reveals.
constexpr auto kLaterFormats =
    std::to_array<CharacterRange>({{0x0890, 0x08E2}, {0x110CD, 0x1343F}});
constexpr auto kLaterAccents = std::to_array<CharacterRange>({
    {0x07FD, 0x07FD},   {0x0897, 0x08E1},   {0x09FE, 0x09FE},   {0x0AFA, 0x0AFF},
    {0x0B55, 0x0B55},   {0x0C04, 0x0C3C},   {0x0D00, 0x0D00},   {0x0D3B, 0x0D3C},
    {0x0D81, 0x0D81},   {0x0EBA, 0x0EBA},   {0x0ECE, 0x0ECE},   {0x180F, 0x1886},
    {0x1ABF, 0x1AEB},   {0x1DF6, 0x1DFB},   {0xA82C, 0xA82C},   {0xA8C5, 0xA8C5},
    {0xA8FF, 0xA8FF},   {0xA9BD, 0xA9BD},   {0x10D24, 0x10F85}, {0x11070, 0x11074},
    {0x110C2, 0x110C2}, {0x111C9, 0x111C9}, {0x111CF, 0x111CF}, {0x1123E, 0x11241},
    {0x1133B, 0x1133B}, {0x113BB, 0x1145E}, {0x1182F, 0x1612F}, {0x16F4F, 0x16F4F},
    {0x16FE4, 0x16FE4}, {0x1CF00, 0x1CF46}, {0x1E000, 0x1E6F5}, {0x1E944, 0x1E94A},
});
constexpr auto kLaterPunctuation = std::to_array<CharacterRange>({
    {0x061D, 0x061D},
    {0x09FD, 0x0A76},
    {0x0C77, 0x0C84},
    {0x1B4E, 0x1B4F},
    {0x1B7D, 0x1B7F},
    {0x2E43, 0x2E5D},
    {0x10D6E, 0x10F89},
    {0x113D4, 0x1145D},
    {0x11660, 0x116B9},
    {0x1183B, 0x11FFF},
    {0x12FF1, 0x12FF2},
    {0x16D6D, 0x16FE2},
    {0x1E5FF, 0x1E95F},
});

// BERT's own list, whose gap before U+2B920 is a slip that `tokenizers` keeps.
constexpr auto kIdeographs = std::to_array<CharacterRange>({
    {0x3400, 0x4DBF},
    {0x4E00, 0x9FFF},
    {0xF900, 0xFAFF},
    {0x20000, 0x2A6DF},
    {0x2A700, 0x2B81F},
    {0x2B920, 0x2CEAF},
    {0x2F800, 0x2FA1F},
});

constexpr auto kAsciiSymbols =
    std::to_array<CharacterRange>({{'!', '/'}, {':', '@'}, {'[', '`'}, {'{', '~'}});

utf8proc_category_t category_of(char32_t character) {
  return utf8proc_category(static_cast<int32_t>(character));
}

}  // namespace

bool is_unprintable(char32_t character) {
  if (character == '\t' || character == '\n' || character == '\r') return false;
  const utf8proc_category_t category = category_of(character);
  return character == 0xFFFD || category == UTF8PROC_CATEGORY_CC ||
         category == UTF8PROC_CATEGORY_CO ||
         (category == UTF8PROC_CATEGORY_CF && !is_in(kLaterFormats, character));
}

bool is_ideograph(char32_t character) { return is_in(kIdeographs, character); }

bool is_accent(char32_t character) {
  // These two have since been given a width.
  return character == 0x1734 || character == 0x1171E ||
         (category_of(character) == UTF8PROC_CATEGORY_MN && !is_in(kLaterAccents, character));
}

bool is_punctuation(char32_t character) {
  if (character < 0x80) return is_in(kAsciiSymbols, character);
  const utf8proc_category_t category = category_of(character);
  // The first two have since left the category.
  return character == 0x166D || character == 0x111C9 ||
         (category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO &&
          !is_in(kLaterPunctuation, character));
}

void append_lowercase(char32_t character, std::string& text) {
  append_character(utf8proc_tolower(static_cast<int32_t>(character)), text);
  // The capital I with a dot is the one letter that lowers to two characters.
  if (character == 0x130) append_character(0x307, text);
}

}  // namespace ingot::runtime
