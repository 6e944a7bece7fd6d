#pragma once

// The alphabet in which a byte-level vocabulary is written: one printable character for each byte.
// Bytes 33-126, 161-172 and 174-255 keep their value; the other 68 are U+0100 onward, in order.

#include <string>
#include <string_view>

namespace ingot::runtime {

std::string to_byte_level(std::string_view bytes);

// Takes valid UTF-8. A token with a character from outside the alphabet stands for itself.
std::string from_byte_level(std::string_view token);

}  // namespace ingot::runtime
