#pragma once

// Classes of characters, as Rust defines them, since `tokenizers` is written in it.

#include <cstddef>
#include <span>
#include <string_view>

namespace ingot::runtime {

struct CharacterRange {
  char32_t first;
  char32_t last;
};

// The ranges are sorted and disjoint.
bool is_in(std::span<const CharacterRange> ranges, char32_t character);

bool is_number(char32_t character);  // Any script's digits, and also Roman numerals and fractions.
bool is_space(char32_t character);
bool is_letter(char32_t character);
bool is_mark(char32_t character);

// The other end of the run of such characters that starts, or ends, at `offset` in valid UTF-8.
size_t skip_forward(std::string_view text, size_t offset, bool (*in_run)(char32_t));
size_t skip_backward(std::string_view text, size_t offset, bool (*in_run)(char32_t));

}  // namespace ingot::runtime
