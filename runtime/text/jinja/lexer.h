#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/jinja/value.h"

namespace ingot::runtime::jinja {

struct Token {
  enum Type : uint8_t { kText, kName, kLiteral, kSymbol, kEnd };

  Type type;
  int line;
  // It is as the source spells it, and empty for text. The symbols include {{, }}, {% and %}.
  std::string_view spelling;
  Value value;  // Text, names and literals have one.
};

// Splits a template into tokens, the last of which is kEnd. Comments go, and so does the white
// space that minus signs, trim_blocks and lstrip_blocks remove. The tokens point into `source`,
// whose ends of lines are first made "\n". `line` follows the work, to say where an Error is from.
std::vector<Token> tokenize(std::string& source, int& line);

}  // namespace ingot::runtime::jinja
