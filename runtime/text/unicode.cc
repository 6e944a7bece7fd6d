#include "runtime/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdint>

#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

// Relies on the order of utf8proc's categories, which is part of its ABI.
bool in_categories(char32_t character, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(character));
  return category >= first && category <= last;
}

bool between(char32_t character, char32_t first, char32_t last) {
  return character >= first && character <= last;
}

}  // namespace

bool is_in(std::span<const CharacterRange> ranges, char32_t character) {
  const auto range = std::ranges::lower_bound(ranges, character, {}, &CharacterRange::last);
  return range != ranges.end() && range->first <= character;
}

bool is_letter(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_mark(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME);
}

bool is_number(char32_t character) {
  if (character < 0x80) return between(character, '0', '9');
  return in_categories(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_space(char32_t character) {
  return between(character, '\t', '\r') || character == 0x85 ||
         in_categories(character, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

size_t skip_forward(std::string_view text, size_t offset, bool (*in_run)(char32_t)) {
  for (size_t next = offset; next < text.size() && in_run(next_character(text, next));)
    offset = next;
  return offset;
}

size_t skip_backward(std::string_view text, size_t offset, bool (*in_run)(char32_t)) {
  for (size_t next = offset; next > 0 && in_run(previous_character(text, next));) offset = next;
  return offset;
}

}  // namespace ingot::runtime
