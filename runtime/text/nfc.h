#pragma once

#include <string>
#include <string_view>

namespace ingot::runtime {

// Unicode's normalization form C of valid UTF-8, in O(n log n). It is that of Unicode 9, whose
// tables `tokenizers` carries: characters that were added later pass through untouched.
std::string to_nfc(std::string_view text);
// Likewise form D.
std::string to_nfd(std::string_view text);

}  // namespace ingot::runtime
