#include "runtime/text/jinja/printing.h"

#include <array>
#include <charconv>
#include <cmath>

#include "core/error.h"
#include "runtime/text/jinja/characters.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime::jinja {
namespace {

// The shortest digits that read back as the same number.
void print_float(double number, int32_t source, String& out) {
  if (std::isnan(number)) return out.add("nan", source);
  const double size = std::abs(number);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), number,
                                  fixed ? std::chars_format::fixed : std::chars_format::scientific)
                        .ptr;
  const std::string_view text(digits.data(), end);
  out.add(text, source);
  if (fixed && text.find('.') == kNowhere) out.add(".0", source);
}

// It is empty for a character that stands for itself.
std::string escape_of(char32_t character, Escapes escapes) {
  if (escapes == Escapes::kHtml) {
    static constexpr char kEntities[][6] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;", ""};
    return kEntities[std::min<size_t>(std::u32string_view(U"&<>'\"").find(character), 5)];
  }
  const bool json = escapes <= Escapes::kAsciiJson;
  const char32_t quote = escapes == Escapes::kSingleQuoted ? '\'' : '"';
  if (character == quote || character == '\\') return {'\\', static_cast<char>(character)};
  const size_t control = std::u32string_view(U"\n\r\t\b\f", json ? 5 : 3).find(character);
  if (control != kNowhere) return {'\\', "nrtbf"[control]};
  if (!json) return is_printable(character) ? "" : hex_escape(character);
  if (character >= ' ' && (character < 0x7F || escapes == Escapes::kJson)) return {};
  const uint32_t code = character;
  if (code < 0x10000) return format("\\u{:04x}", code);
  return hex_escape(0xD7C0 + (code >> 10)).append(hex_escape(0xDC00 + (code & 0x3FF)));
}

void print_quoted(const String& string, String& out) {
  const std::string_view text = string.view();
  const bool twice = text.find('\'') != kNowhere && text.find('"') == kNowhere;
  out.add_own(twice ? "\"" : "'");
  print_escaped(string, twice ? Escapes::kDoubleQuoted : Escapes::kSingleQuoted, out);
  out.add_own(twice ? "\"" : "'");
}

void print_items(const Value& value, const char* open, const char* close, String& out) {
  const Collection& items = value.as<Collection>();
  out.add_own(open);
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out.add_own(value.kind() >= Kind::kDict && i % 2 == 1 ? ": " : ", ");
    print_repr(items[i], out);
  }
  out.add_own(close);
}

}  // namespace

std::string hex_escape(char32_t character) {
  const uint32_t code = character;
  return detail::format_text(code < 0x100     ? "\\x{:02x}"
                             : code < 0x10000 ? "\\u{:04x}"
                                              : "\\U{:08x}",
                             std::make_format_args(code));
}

void print_escaped(const String& string, Escapes escapes, String& out) {
  const std::string_view text = string.view();
  spend(text.size() / kScannedPerStep);
  size_t copied = 0;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    const char byte = text[begin];
    if (byte == ' ' || (byte > '\'' && byte < 0x7F && byte != '\\' && byte != '<' && byte != '>')) {
      ++end;
      continue;
    }
    spend(1);
    const std::string escape = escape_of(next_character(text, end), escapes);
    if (escape.empty()) continue;
    out.add(string, copied, begin);
    out.add(escape, string.source(begin, end));
    copied = end;
  }
  out.add(string, copied);
}

void print(const Value& value, String& out) {
  if (value.is(Kind::kString)) {
    out.add(value.as<String>());
  } else if (value.kind() >= Kind::kNone) {
    print_repr(value, out);
  }
}

void print_repr(const Value& value, String& out) {
  const Nesting nesting;
  switch (value.kind()) {
    case Kind::kUndefined:
      return out.add_own("Undefined");
    case Kind::kNone:
      return out.add("None", value.source());
    case Kind::kBoolean:
      return out.add(value.number() != 0 ? "True" : "False", value.source());
    case Kind::kInteger:
      return out.add(std::to_string(value.number()), value.source());
    case Kind::kFloat:
      return print_float(real_of(value), value.source(), out);
    case Kind::kLongInteger:
      return out.add(value.as<String>());
    case Kind::kString:
      if (value.is_markup()) out.add_own("Markup(");
      print_quoted(value.as<String>(), out);
      if (value.is_markup()) out.add_own(")");
      return;
    case Kind::kList:
      return print_items(value, "[", "]", out);
    case Kind::kTuple:
      return print_items(value, "(", value.as<Collection>().size() == 1 ? ",)" : ")", out);
    case Kind::kView: {
      static constexpr char kOpenings[][14] = {"dict_keys([", "dict_values([", "dict_items(["};
      return print_items(value, kOpenings[value.number()], "])", out);
    }
    case Kind::kDict:
      return print_items(value, "{", "}", out);
    case Kind::kNamespace:
      return print_items(value, "<Namespace {", "}>", out);
    default:  // For most of these, Python prints an address.
      unsupported("printing a {}", type_name(value.kind()));
  }
}

Value to_string(const Value& value) {
  if (value.is(Kind::kString)) return value;
  String result;
  print(value, result);
  return result.finish();
}

Value to_markup(const Value& value) {
  if (value.is_markup()) return value;
  String result;
  print_escaped(to_string(value).as<String>(), Escapes::kHtml, result);
  return result.finish(true);
}

}  // namespace ingot::runtime::jinja
