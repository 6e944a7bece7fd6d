#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace ingot {

enum class TextMode : uint8_t { kProse, kVerbatim };

// A UTF-8 file that a person wrote, without its byte-order mark. kProse also turns CRLF into LF,
// and refuses NUL bytes, which mean UTF-16 or no text at all.
std::string read_text_file(const std::filesystem::path& path, TextMode mode = TextMode::kProse);

}  // namespace ingot
