#pragma once

// Values as text, letter for letter as Python writes them.

#include <ctime>

#include "runtime/text/jinja/objects.h"

namespace ingot::runtime::jinja {

// They append str() and repr() of the value.
void print(const Value& value, String& out);
void print_repr(const Value& value, String& out);
// It is str(), except that Markup stays Markup.
Value to_string(const Value& value);
// It is the escape filter: Markup in which the special characters of HTML are entities.
Value to_markup(const Value& value);

enum class Escapes : uint8_t { kHtml, kJson, kAsciiJson, kSingleQuoted, kDoubleQuoted };
void print_escaped(const String& string, Escapes escapes, String& out);
// A character as Python's \xNN, \uNNNN or \UNNNNNNNN.
std::string hex_escape(char32_t character);

// The arguments of json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  const String* indent = nullptr;  // With none, all is on one line.
  const String* item_separator = nullptr;
  const String* key_separator = nullptr;
};
void print_json(const Value& value, const JsonStyle& style, String& out);

// They are `pattern % arguments` and pattern.format(*positional, **named).
Value format_percent(const Value& pattern, const Value& arguments);
Value format_braces(const Value& pattern, const Collection& positional, const Collection& named);
// A number with this many digits, as the conversions 'f', 'e' and 'g' of printf give it.
std::string format_real(double number, char conversion, int64_t precision);
// It fills a string to `width` characters. `align` is '<', '>' or '^'.
void print_padded(const String& string, int64_t width, char align, const String& fill, String& out);

// It is datetime.strftime, for a time with no zone and no microseconds, in English.
void print_time(const String& pattern, const std::tm& time, String& out);

}  // namespace ingot::runtime::jinja
