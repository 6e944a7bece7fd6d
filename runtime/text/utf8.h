#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ingot::runtime {

inline constexpr std::string_view kReplacementCharacter = "\uFFFD";

// Fails with kInvalidArgument and the offset of the first byte that is not part of a character.
void check_utf8(std::string_view text);

// Replaces each broken character with one U+FFFD (Unicode's "maximal subpart" rule, which Rust and
// Python follow too).
std::string repair_utf8(std::string_view bytes);

// How many bytes at the end, 0 to 3, begin a character that further bytes could complete.
size_t unfinished_utf8_size(std::string_view bytes);

inline bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

// These two take valid UTF-8. They return the character that starts, or ends, at `offset`, and move
// `offset` over it.
char32_t next_character(std::string_view text, size_t& offset);
char32_t previous_character(std::string_view text, size_t& offset);

void append_character(char32_t character, std::string& text);

}  // namespace ingot::runtime
