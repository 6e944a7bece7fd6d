#pragma once

// The ways in which models write values, and the arguments of a tool.

#include <array>
#include <string_view>

namespace ingot::runtime {

// JSON, or a dialect of it. In any dialect True, False and None count as JSON's words too.
struct Notation {
  // Unless it is empty, a string may be any other text between two of these, with no escapes.
  std::string_view quote;
  bool has_json_strings = true;
  bool has_bare_keys = false;  // They then come in alphabetical order.
};

// Arguments that are not written as an object: each is `before_key`, the key, `after_key` and the
// value.
struct FieldSyntax {
  std::string_view open;
  std::string_view before_key;
  std::string_view after_key;
  // Unless it is empty, it follows each value, and a string is all the text up to it.
  std::string_view after_value;
  std::string_view separator;
  std::string_view close;
};

struct ArgumentStyle {
  std::string_view sample;  // How it writes {"alpha": "one", "beta": 2}.
  Notation notation;
  const FieldSyntax* fields = nullptr;  // Null for an object.
};

inline constexpr FieldSyntax kPythonFields = {"(", "", "=", "", ", ", ")"};
inline constexpr FieldSyntax kTaggedFields = {"", "<parameter=", ">\n", "\n</parameter>\n", "", ""};

inline constexpr auto kArgumentStyles = std::to_array<ArgumentStyle>({
    {R"({"alpha": "one", "beta": 2})"},
    {R"({"alpha":"one","beta":2})"},
    {R"({alpha:<|"|>one<|"|>,beta:2})", {R"(<|"|>)", false, true}},  // Gemma 4
    {"(alpha='one', beta=2)", {"'"}, &kPythonFields},                // LFM2
    {R"((alpha="one", beta=2))", {"'"}, &kPythonFields},
    // Qwen3.5 and LFM3
    {"<parameter=alpha>\none\n</parameter>\n<parameter=beta>\n2\n</parameter>\n",
     {},
     &kTaggedFields},
});

}  // namespace ingot::runtime
