#pragma once

// The classes of characters in BERT's normalizer and pre-tokenizer. `tokenizers` takes its
// categories from Unicode 8, so to it a later character is in none.

#include <string>

namespace ingot::runtime {

// Controls apart from tabs and line ends, format characters, private use, and U+FFFD.
bool is_unprintable(char32_t character);
bool is_ideograph(char32_t character);    // Of Chinese, Japanese or Korean.
bool is_accent(char32_t character);       // Any mark that takes no space.
bool is_punctuation(char32_t character);  // All of ASCII's symbols count too.

// As Rust lowers one character, with no regard to its neighbours.
void append_lowercase(char32_t character, std::string& text);

}  // namespace ingot::runtime
