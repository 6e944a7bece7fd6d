// The methods of Python's str. Those of Markup return Markup, and escape what they insert.

#include <algorithm>

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/characters.h"
#include "runtime/text/jinja/printing.h"
#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime::jinja {
namespace {

// These bits make up the variants.
constexpr int kFromLeft = 1;
constexpr int kFromRight = 2;
constexpr int kMustFind = 4;

bool is_not_blank(char32_t character) { return !is_blank(character); }

Value inserted_in(const Value& string, const Value& text) {
  return string.is_markup() ? to_markup(text) : expect(text, Kind::kString);
}

std::string_view separator_of(const Value& value) {
  if (value.text().empty()) invalid("the separator is empty");
  return value.text();
}

Value split(Call& call) {
  const std::string_view text = call.self.text();
  const bool backward = call.variant == kFromRight;
  const bool at_blanks = !call[0].is_given();
  const std::string_view separator = at_blanks ? "" : separator_of(call[0]);
  if (at_blanks) spend(text.size() / 2);
  Collection parts;
  size_t begin = 0;  // The text from here to `end` is not yet split.
  size_t end = text.size();
  for (int64_t splits = call.integer(1, -1);; splits -= splits > 0 ? 1 : 0) {
    size_t cut = kNowhere;
    if (at_blanks) {
      if (backward) {
        end = skip_backward(text, end, is_blank);
      } else {
        begin = skip_forward(text, begin, is_blank);
      }
      if (begin == end) break;
      cut = backward ? skip_backward(text, end, is_not_blank)
                     : skip_forward(text, begin, is_not_blank);
    } else if (splits != 0) {
      cut = backward ? search_backward(text.substr(0, end), separator)
                     : search(text, separator, begin);
    }
    if (splits == 0 || cut == kNowhere) {
      parts.add(substring(call.self, begin, end));
      break;
    }
    if (backward) {
      parts.add(substring(call.self, cut + separator.size(), end));
      end = cut;
    } else {
      parts.add(substring(call.self, begin, cut));
      begin = cut + separator.size();
    }
  }
  if (backward) parts.reverse();
  return parts.finish(Kind::kList);
}

Value partition(Call& call) {
  const std::string_view text = call.self.text();
  const std::string_view separator = separator_of(call[0]);
  const bool backward = call.variant == kFromRight;
  size_t begin = backward ? search_backward(text, separator) : search(text, separator);
  size_t end = begin + separator.size();
  if (begin == kNowhere) begin = end = backward ? 0 : text.size();
  Collection parts;
  parts.add(substring(call.self, 0, begin));
  parts.add(substring(call.self, begin, end));
  parts.add(substring(call.self, end, kNowhere));
  return parts.finish(Kind::kTuple);
}

// The part of the string that the arguments `start` and `end` choose. It has no data if they cross.
std::string_view window(const Call& call) {
  const std::string_view text = call.self.text();
  size_t bounds[] = {0, text.size()};
  for (const size_t i : {0, 1}) {
    if (!call[i + 1].is_given()) continue;
    const int64_t index = integer_of(call[i + 1]);
    bounds[i] = offset_of(text, index);
    if (bounds[i] == kNowhere && index < 0) bounds[i] = 0;
  }
  const size_t end = std::min(bounds[1], text.size());
  return bounds[0] > end ? std::string_view() : text.substr(bounds[0], end - bounds[0]);
}

bool has_affix(std::string_view text, std::string_view affix, int side) {
  spend(1 + affix.size() / kCopiedPerStep);
  return side == kFromLeft ? text.starts_with(affix) : text.ends_with(affix);
}

Value starts_or_ends(Call& call) {
  const std::string_view text = window(call);
  const bool several = call[0].is(Kind::kTuple);
  const std::span affixes =
      several ? std::span<const Value>(call[0].as<Collection>()) : std::span(&call[0], 1);
  for (const Value& affix : affixes) {
    if (has_affix(text, affix.text(), call.variant) && text.data() != nullptr)
      return Value::boolean(true);
  }
  return Value::boolean(false);
}

Value remove_affix(Call& call) {
  const std::string_view text = call.self.text();
  const size_t size = has_affix(text, call[0].text(), call.variant) ? call[0].text().size() : 0;
  return call.variant == kFromLeft ? substring(call.self, size, kNowhere)
                                   : substring(call.self, 0, text.size() - size);
}

Value find(Call& call) {
  const std::string_view text = window(call);
  const std::string_view part = call[0].text();
  const size_t at =
      (call.variant & kFromRight) != 0 ? search_backward(text, part) : search(text, part);
  if (at != kNowhere && text.data() != nullptr) {
    const std::string_view whole = call.self.text();
    return Value::integer(count_characters(whole.substr(0, text.data() - whole.data() + at)));
  }
  if ((call.variant & kMustFind) != 0) invalid("the substring was not found");
  return Value::integer(-1);
}

Value count(Call& call) {
  const std::string_view text = window(call);
  const std::string_view part = call[0].text();
  if (part.empty()) return Value::integer(text.data() == nullptr ? 0 : count_characters(text) + 1);
  int64_t found = 0;
  for (size_t at = 0; (at = search(text, part, at)) != kNowhere; at += part.size()) ++found;
  return Value::integer(found);
}

Value join_method(Call& call) {
  String result;
  Cursor cursor(call[0]);
  bool first = true;
  for (Value item; cursor.next(item); first = false) {
    if (!first) print(call.self, result);
    print(inserted_in(call.self, item), result);
  }
  return result.finish(call.self.is_markup());
}

// The variant is the alignment.
Value pad(Call& call) {
  const Value fill = call[1].is(Kind::kMissing) ? own_string(" ") : inserted_in(call.self, call[1]);
  if (length_of(fill) != 1) invalid("the fill must be one character");
  if (call.variant == '^') return center(call.self, integer_of(call[0]), fill.as<String>());
  String result;
  print_padded(call.self.as<String>(), integer_of(call[0]), static_cast<char>(call.variant),
               fill.as<String>(), result);
  return result.finish(call.self.is_markup());
}

Value zfill(Call& call) {
  const String& string = call.self.as<String>();
  const size_t sign = string.view().starts_with('-') || string.view().starts_with('+') ? 1 : 0;
  String result;
  result.add(string, 0, sign);
  result.repeat(String("0", 0), std::max<int64_t>(integer_of(call[0]), 0) - length_of(call.self));
  result.add(string, sign);
  return result.finish(call.self.is_markup());
}

enum Class { kBlank, kLetter, kDecimal, kDigit, kAlphanumeric, kPrintable, kAscii };

Value is_of_class(Call& call) {
  static constexpr bool (*kClasses[])(char32_t) = {
      is_blank,
      is_letter,
      is_decimal,
      is_digit,
      is_alphanumeric,
      is_printable,
      [](char32_t character) { return character < 0x80; }};
  const std::string_view text = call.self.text();
  const size_t end = skip_forward(text, 0, kClasses[call.variant]);
  spend(end / 2);
  return Value::boolean(end == text.size() && (end > 0 || call.variant >= kPrintable));
}

Value is_case_method(Call& call) {
  return Value::boolean(has_case(call.self.text(), static_cast<Case>(call.variant)));
}

Value case_method(Call& call) { return with_case(call.self, static_cast<Case>(call.variant)); }

Value strip_sides(Call& call) {
  return strip(call.self, call[0], (call.variant & kFromLeft) != 0,
               (call.variant & kFromRight) != 0);
}

constexpr Builtin kMethods[] = {
    {"strip chars?", strip_sides, kFromLeft | kFromRight},
    {"lstrip chars?", strip_sides, kFromLeft},
    {"rstrip chars?", strip_sides, kFromRight},
    {"split sep? maxsplit?", split, kFromLeft},
    {"rsplit sep? maxsplit?", split, kFromRight},
    {"startswith prefix start? end?", starts_or_ends, kFromLeft},
    {"endswith suffix start? end?", starts_or_ends, kFromRight},
    {"replace old new count?",
     [](Call& call) {
       return replace(call.self, call[0], inserted_in(call.self, call[1]), call.integer(2, -1));
     }},
    {"splitlines keepends?",
     [](Call& call) {
       return split_lines(call.self, call.integer(0, 0) != 0).finish(Kind::kList);
     }},
    {"partition sep", partition, kFromLeft},
    {"rpartition sep", partition, kFromRight},
    {"removeprefix prefix", remove_affix, kFromLeft},
    {"removesuffix suffix", remove_affix, kFromRight},
    {"find sub start? end?", find, kFromLeft},
    {"rfind sub start? end?", find, kFromRight},
    {"index sub start? end?", find, kFromLeft | kMustFind},
    {"rindex sub start? end?", find, kFromRight | kMustFind},
    {"count sub start? end?", count},
    {"join iterable", join_method},
    {"format *", [](Call& call) { return format_braces(call.self, call.positional, call.named); }},
    {"lower", case_method, static_cast<int>(Case::kLower)},
    {"upper", case_method, static_cast<int>(Case::kUpper)},
    {"capitalize", case_method, static_cast<int>(Case::kCapitalized)},
    {"title", case_method, static_cast<int>(Case::kTitle)},
    {"ljust width fillchar?", pad, '<'},
    {"rjust width fillchar?", pad, '>'},
    {"center width fillchar?", pad, '^'},
    {"zfill width", zfill},
    {"islower", is_case_method, static_cast<int>(Case::kLower)},
    {"isupper", is_case_method, static_cast<int>(Case::kUpper)},
    {"isspace", is_of_class, kBlank},
    {"isalpha", is_of_class, kLetter},
    {"isdecimal", is_of_class, kDecimal},
    {"isdigit", is_of_class, kDigit},
    {"isalnum", is_of_class, kAlphanumeric},
    {"isprintable", is_of_class, kPrintable},
    {"isascii", is_of_class, kAscii},
};

}  // namespace

constinit const std::span<const Builtin> kStringMethods = kMethods;

Value strip(const Value& string, const Value& characters, bool left, bool right) {
  const std::string_view text = string.text();
  const std::string_view chosen = characters.is_given() ? characters.text() : "";
  const auto goes = [&](size_t at) {
    spend(1);
    size_t end = at;
    const char32_t character = next_character(text, end);
    return characters.is_given() ? search(chosen, text.substr(at, end - at)) != kNowhere
                                 : is_blank(character);
  };
  size_t begin = 0;
  size_t end = text.size();
  while (left && begin < end && goes(begin)) next_character(text, begin);
  for (size_t last = end; right && begin < end; end = last) {
    previous_character(text, last);
    if (!goes(last)) break;
  }
  return substring(string, begin, end);
}

Value replace(const Value& string, const Value& old, const Value& replacement, int64_t count) {
  const String& from = string.as<String>();
  const std::string_view text = from.view();
  const std::string_view part = old.text();
  String result;
  size_t copied = 0;
  for (size_t at = 0; count != 0 && (at = search(text, part, at)) != kNowhere;) {
    spend(1);
    result.add(from, copied, at);
    print(replacement, result);
    copied = at += part.size();
    if (count > 0) --count;
    if (!part.empty()) continue;
    if (at == text.size()) break;
    next_character(text, at);  // An empty part is found once before each character.
  }
  result.add(from, copied);
  return result.finish(string.is_markup());
}

Value center(const Value& string, int64_t width, const String& fill) {
  // Where both the room and the width are odd, Python puts the odd character on the left.
  const bool one_more = width > length_of(string) && width % 2 == 1 && length_of(string) % 2 == 0;
  String result;
  if (one_more) result.add(fill);
  print_padded(string.as<String>(), one_more ? width - 1 : width, '^', fill, result);
  return result.finish(string.is_markup());
}

Collection split_lines(const Value& string, bool keep_ends) {
  const std::string_view text = string.text();
  spend(text.size() / kScannedPerStep);
  Collection lines;
  size_t begin = 0;
  for (size_t at = 0, next = 0; at < text.size(); at = next) {
    const char32_t found = next_character(text, next);
    if (!(found >= '\n' && found <= '\r') && !(found >= 0x1C && found <= 0x1E) && found != 0x85 &&
        found != 0x2028 && found != 0x2029)
      continue;
    if (text.substr(at).starts_with("\r\n")) ++next;
    lines.add(substring(string, begin, keep_ends ? next : at));
    begin = next;
  }
  if (begin < text.size()) lines.add(substring(string, begin, kNowhere));
  return lines;
}

}  // namespace ingot::runtime::jinja
