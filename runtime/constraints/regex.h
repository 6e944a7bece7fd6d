#pragma once

// From regular expressions of ECMAScript's kind to EBNF. xgrammar's own reader is not used, since
// it lets `(ab*)?` match "b". What no grammar can do, such as looking ahead, fails with
// kUnsupported.

#include <string>
#include <string_view>

namespace ingot::runtime::ebnf {

// The texts that it matches whole.
std::string whole_match(std::string_view regex);
// The texts in which it finds a match, and which a JSON string holds without an escape.
std::string search_match(std::string_view regex);

}  // namespace ingot::runtime::ebnf
