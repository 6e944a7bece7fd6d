#pragma once

#include <filesystem>
#include <string_view>

namespace ingot {

// Fails if a data file's first bytes are those of a format that holds data, but not as text. The
// message names the format, and says how to convert it.
void refuse_binary_formats(const std::filesystem::path& path, std::string_view start);

}  // namespace ingot
