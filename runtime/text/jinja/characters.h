#pragma once

// Python's classes and cases of characters, and searches in strings.

#include <cstdint>
#include <string_view>

#include "runtime/text/jinja/objects.h"

namespace ingot::runtime::jinja {

// They are the classes of str.isspace, isalpha, isdecimal, isdigit, isalnum and isprintable.
bool is_blank(char32_t character);
bool is_letter(char32_t character);
bool is_decimal(char32_t character);
bool is_digit(char32_t character);
bool is_alphanumeric(char32_t character);
bool is_printable(char32_t character);
// It is \w of a regular expression.
bool is_word(char32_t character);

enum class Case : uint8_t {
  kLower,
  kUpper,
  kCapitalized,
  kTitle,        // It is str.title, where any character without case ends a word.
  kTitleFilter,  // Here only spaces, hyphens and opening brackets end a word.
};

Value with_case(const Value& string, Case wanted);
// It is str.islower or str.isupper.
bool has_case(std::string_view text, Case wanted);

int64_t count_characters(std::string_view text);
// The offset of a character, counted from the end if `index` is negative; kNowhere past either end.
size_t offset_of(std::string_view text, int64_t index);
// The offset of the first match from `begin` on, or of the last match; or kNowhere.
size_t search(std::string_view text, std::string_view part, size_t begin = 0);
size_t search_backward(std::string_view text, std::string_view part);

// These read what Python's int() and float() read. They return an undefined value for other text.
Value parse_integer(std::string_view text, int64_t base, int32_t source);
Value parse_float(std::string_view text, int32_t source);

}  // namespace ingot::runtime::jinja
