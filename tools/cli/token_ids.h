#pragma once

// Token ids as text, for models that have no tokenizer.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::cli {

// With white space or commas between them. Fails if there are none.
std::vector<int32_t> parse_token_ids(std::string_view text);
std::string token_ids_text(std::span<const int32_t> ids);

}  // namespace ingot::cli
