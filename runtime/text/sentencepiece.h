#pragma once

// How a SentencePiece-style vocabulary is written: as plain text with a marker for each space, and
// a token such as "<0x0A>" for each byte of a character that it lacks.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace ingot::runtime {

inline constexpr std::string_view kSpaceMarker = "\u2581";

std::string mark_spaces(std::string_view text);

// Replaces each marker with `space`.
std::string unmark_spaces(std::string_view token, std::string_view space = " ");

// Cuts marked text before each marker. No piece is empty.
void split_at_markers(std::string_view text, const std::function<void(std::string_view)>& visit);

std::string to_byte_token(uint8_t byte);

// None unless the token is of the form "<0xNN>".
std::optional<uint8_t> from_byte_token(std::string_view token);

}  // namespace ingot::runtime
