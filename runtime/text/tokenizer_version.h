#pragma once

// The two forms of a tokenizer.json. `tokenizers` saves version 2.0 from its release 1.0 on, and
// version 1.0 before. Ingot keeps the older form, since transformers 5 can load no other.

#include <string_view>

#include "core/io/json.h"

namespace ingot::runtime {

// In version 1.0 this is implied by a ByteLevel step. Version 2.0 spells it out.
inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Rewrites a file of version 2.0 as the same pipeline in version 1.0, and returns whether it did.
// Refuses by name any other version, and what only 2.0 can express. Steps that both versions spell
// alike are left for parse_tokenizer_json to judge.
bool rewrite_as_version_1(Json& file);

}  // namespace ingot::runtime
