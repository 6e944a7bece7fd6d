#pragma once

#include <filesystem>
#include <string>

namespace ingot {

// A UTF-8 file that a person wrote, without its byte-order mark and with LF for CRLF. NUL bytes,
// which mean UTF-16 or no text at all, are refused.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace ingot
