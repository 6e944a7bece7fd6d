#pragma once

// Ingot's own chat templates, for a model that has none, or in place of the one that it has.

#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/tokenizer.h"

namespace ingot::runtime {

// "chatml", "llama2", "llama3", "mistral" and "plain".
std::vector<std::string> builtin_template_names();

// The Jinja source. Fails if the tokenizer lacks a special token that it needs.
std::string builtin_template(std::string_view name, const Tokenizer& tokenizer);

// The one whose special tokens the tokenizer has, or nothing. Fails if several fit. "llama2" and
// "plain" have no tokens of their own, and so never fit.
std::string_view builtin_template_fitting(const Tokenizer& tokenizer);

}  // namespace ingot::runtime
