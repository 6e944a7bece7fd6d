// Patterns: the % operator, str.format and strftime. What a directive adds of its own, such as
// padding, has the source of the directive.

#include <locale.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/characters.h"
#include "runtime/text/jinja/operators.h"
#include "runtime/text/jinja/printing.h"
#include "runtime/text/jinja/template.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime::jinja {
namespace {

constexpr int64_t kMostPrecision = 400;

// A place in a pattern.
struct Scanner {
  // It takes the next byte if that is one of `choices`, and returns it, or else 0.
  char take(std::string_view choices) {
    return at < text.size() && choices.find(text[at]) != kNowhere ? text[at++] : 0;
  }

  int64_t take_number() {
    int64_t number = 0;
    while (const char digit = take("0123456789"))
      number = std::min<int64_t>(number * 10 + (digit - '0'), INT32_MAX);
    return number;
  }

  // It moves to the next of `stops`, or to the end, and returns where it started.
  size_t skip_to(const char* stops) {
    const size_t begin = std::exchange(at, std::min(text.find_first_of(stops, at), text.size()));
    spend(1 + (at - begin) / kScannedPerStep);
    return begin;
  }

  std::string_view text;
  size_t at = 0;
};

struct Directive {
  char32_t fill = ' ';
  char align = 0;  // With '=', the fill goes between a number's sign and its digits.
  char sign = 0;
  bool thousands = false;
  int64_t width = 0;
  int64_t precision = -1;
  char conversion = 0;
  int32_t source = 0;
};

std::string digits_of(const Value& number, const Directive& directive) {
  const char conversion = directive.conversion;
  if (conversion == 0) return std::string(to_string(number).text());
  const int64_t precision = directive.precision < 0 ? 6 : directive.precision;
  if (conversion == '%') return format_real(real_of(number) * 100, 'f', precision) + '%';
  if (conversion >= 'e' && conversion <= 'g')
    return format_real(real_of(number), conversion, precision);
  const int base = conversion == 'd' ? 10 : conversion == 'o' ? 8 : conversion == 'b' ? 2 : 16;
  std::array<char, 66> digits{};
  char* end = std::to_chars(digits.begin(), digits.end(), integer_of(number), base).ptr;
  for (char& digit : digits) {
    if (conversion == 'X' && digit >= 'a') digit -= 'a' - 'A';
  }
  return {digits.data(), end};
}

void print_field(const Value& value, const Directive& directive, String& out) {
  String body;
  int64_t width = directive.width;
  char align = directive.align;
  if (value.is(Kind::kString)) {
    const int64_t precision = directive.precision;
    body.add(value.as<String>(), 0, precision < 0 ? kNowhere : offset_of(value.text(), precision));
  } else {
    const int32_t source = std::max(value.source(), directive.source);
    std::string digits = digits_of(value, directive);
    if (directive.sign != 0 && digits[0] != '-') digits.insert(0, 1, directive.sign);
    const size_t first = digits.find_first_not_of("+- ");
    size_t end = std::min(digits.find_first_not_of("0123456789", first), digits.size());
    while (directive.thousands && end > first + 3) digits.insert(end -= 3, 1, ',');
    if (align == '=') {
      out.add(std::string_view(digits).substr(0, first), source);
      digits.erase(0, first);
      width -= static_cast<int64_t>(first);
    }
    body.add(digits, source);
    if (align == 0 || align == '=') align = '>';
  }
  String fill;
  fill.add_character(directive.fill, directive.source);
  print_padded(body, width, align, fill, out);
}

Value repr_of(const Value& value) {
  String result;
  print_repr(value, result);
  return result.finish();
}

// The scanner is after the key of a directive of %, if it has one.
Directive read_percent(Scanner& scanner) {
  Directive directive{.align = '>'};
  while (const char flag = scanner.take("-+ 0")) {
    if (flag == '-') directive.align = '<';
    if (flag == '0') directive.fill = '0';
    if (flag == '+' || (flag == ' ' && directive.sign == 0)) directive.sign = flag;
  }
  directive.width = scanner.take_number();
  if (scanner.take(".") != 0) directive.precision = scanner.take_number();
  directive.conversion = scanner.take("srdiefgxXo");
  if (directive.conversion == 'i') directive.conversion = 'd';
  const bool is_text = directive.conversion == 's' || directive.conversion == 'r';
  if (is_text || directive.align == '<') directive.fill = ' ';
  if (directive.fill == '0') directive.align = '=';
  const bool is_real = directive.conversion >= 'e' && directive.conversion <= 'g';
  if (!is_text && !is_real && directive.precision >= 0) directive.conversion = 0;
  return directive;
}

// The scanner is after the colon of a field of str.format.
Directive read_specification(Scanner& scanner, const Value& value) {
  Directive directive;
  const size_t begin = scanner.at;
  if (begin < scanner.text.size() && scanner.text[begin] != '}') {
    directive.fill = next_character(scanner.text, scanner.at);
    directive.align = scanner.take("<>^=");
  }
  const bool has_fill = directive.align != 0;
  if (!has_fill) {
    scanner.at = begin;
    directive = {.align = scanner.take("<>^=")};
  }
  const bool is_text = !value.is_number();
  if (!is_text) directive.sign = scanner.take("+ ");
  if (scanner.take("0") != 0 && !has_fill) {
    directive.fill = '0';
    if (directive.align == 0 && !is_text) directive.align = '=';
  }
  directive.width = scanner.take_number();
  directive.thousands = !is_text && directive.fill != '0' && scanner.take(",") != 0;
  if (scanner.take(".") != 0) directive.precision = scanner.take_number();
  directive.conversion = scanner.take(is_text ? "s" : "defgxXob%");
  if (!is_text && directive.conversion == 0) {
    if (directive.precision >= 0) unsupported("a precision with no type in str.format");
    if (value.is_integer()) directive.conversion = 'd';
  }
  return directive;
}

// A name or a number in a field of str.format.
Value read_key(Scanner& scanner, const Value& pattern, const char* stops) {
  const size_t begin = scanner.skip_to(stops);
  Value key = substring(pattern, begin, scanner.at);
  const bool is_index = key.text().find_first_not_of("0123456789") == kNowhere;
  return is_index ? parse_integer(key.text(), 10, 0) : key;
}

}  // namespace

std::string format_real(double number, char conversion, int64_t precision) {
  if (precision > kMostPrecision) past_limit(kMostPrecision, "digits of precision");
  if (std::isnan(number)) return "nan";
  spend(precision);
  std::string digits(precision + 320, 0);  // The largest double has 309 digits before its point.
  const auto form = conversion == 'f'   ? std::chars_format::fixed
                    : conversion == 'e' ? std::chars_format::scientific
                                        : std::chars_format::general;
  char* first = digits.data();
  digits.resize(
      std::to_chars(first, first + digits.size(), number, form, static_cast<int>(precision)).ptr -
      first);
  return digits;
}

void print_padded(const String& string, int64_t width, char align, const String& fill,
                  String& out) {
  const int64_t room = width > 0 ? width - count_characters(string.view()) : 0;
  const int64_t before = align == '>' ? room : align == '^' ? room / 2 : 0;
  out.repeat(fill, before);
  out.add(string);
  out.repeat(fill, room - before);
}

Value format_percent(const Value& pattern, const Value& arguments) {
  if (pattern.is_markup()) unsupported("formatting with a pattern that is marked safe");
  const String& from = pattern.as<String>();
  const bool several = arguments.is(Kind::kTuple);
  const Value* next = several ? arguments.as<Collection>().begin() : &arguments;
  const Value* last = several ? arguments.as<Collection>().end() : next + 1;
  String out;
  for (Scanner scanner{from.view()};;) {
    const size_t literal = scanner.skip_to("%");
    const size_t begin = scanner.at;
    out.add(from, literal, begin);
    if (scanner.take("%") == 0) break;
    if (scanner.take("%") != 0) {
      out.add("%", from.source(begin, scanner.at));
      continue;
    }
    Value value;
    if (scanner.take("(") != 0) {
      const size_t name = scanner.skip_to(")");
      const Value key = substring(pattern, name, scanner.at);
      const Value* found = expect(arguments, Kind::kDict).as<Collection>().find(key);
      if (found == nullptr || scanner.take(")") == 0)
        invalid("no key '{:.60}' to format", key.text());
      value = *found;
      next = last;
    } else {
      if (next == last) invalid("too few arguments for the format");
      value = *next++;
    }
    Directive directive = read_percent(scanner);
    spend(scanner.at - begin);
    directive.source = from.source(begin, scanner.at);
    if (directive.conversion == 0) unsupported("the format '{:.8}'", from.view().substr(begin));
    if (directive.conversion == 's' || directive.conversion == 'r') {
      value = directive.conversion == 's' ? to_string(value) : repr_of(value);
    } else if (!value.is_number()) {
      wrong_type(value, "a number");
    } else if (directive.conversion == 'd') {
      value = truncated(value);
    }
    print_field(value, directive, out);
  }
  // Python takes whatever has items by key or index for a mapping, which need not be used up.
  const bool has_items = arguments.is(Kind::kUndefined) || arguments.is(Kind::kList) ||
                         arguments.is(Kind::kRange) || arguments.is(Kind::kDict);
  if (next != last && !has_items) invalid("too many arguments for the format");
  return out.finish();
}

Value format_braces(const Value& pattern, const Collection& positional, const Collection& named) {
  if (pattern.is_markup()) unsupported("formatting with a pattern that is marked safe");
  const String& from = pattern.as<String>();
  String out;
  int64_t unnumbered = 0;
  for (Scanner scanner{from.view()};;) {
    const size_t literal = scanner.skip_to("{}");
    const size_t begin = scanner.at;
    out.add(from, literal, begin);
    const char brace = scanner.take("{}");
    if (brace == 0) return out.finish();
    if (scanner.take(brace == '{' ? "{" : "}") != 0) {
      out.add({&brace, 1}, from.source(begin, scanner.at));
      continue;
    }
    if (brace == '}') invalid("a single '}}' in a format");

    Value key = read_key(scanner, pattern, ".[!:}");
    if (key.is(Kind::kUndefined)) key = Value::integer(unnumbered++);
    const Value* found = !key.is_integer()                       ? named.find(key)
                         : key.number() < std::ssize(positional) ? &positional[key.number()]
                                                                 : nullptr;
    if (found == nullptr) invalid("no argument for '{:.20}'", from.view().substr(begin));
    Value value = *found;
    while (const char opening = scanner.take(".[")) {
      key = read_key(scanner, pattern, opening == '.' ? ".[!:}" : "]");
      value = opening == '.' ? attribute_of(value, key) : item_of(value, key);
      scanner.take("]");
    }
    if (scanner.take("!") != 0) {
      const char conversion = scanner.take("rs");
      if (conversion == 0) unsupported("the format '{:.20}'", from.view().substr(begin));
      value = conversion == 'r' ? repr_of(value) : to_string(value);
    }
    Directive directive;
    if (scanner.take(":") != 0 && !scanner.text.substr(scanner.at).starts_with('}')) {
      if (!value.is_number()) expect(value, Kind::kString);
      directive = read_specification(scanner, value);
    } else {
      value = to_string(value);
    }
    if (scanner.take("}") == 0) unsupported("the format '{:.20}'", from.view().substr(begin));
    spend(scanner.at - begin);
    directive.source = from.source(begin, scanner.at);
    print_field(value, directive, out);
  }
}

void print_time(const String& pattern, const std::tm& time, String& out) {
  static const locale_t kEnglish = newlocale(LC_ALL_MASK, "C", nullptr);
  for (Scanner scanner{pattern.view()};;) {
    const size_t literal = scanner.skip_to("%");
    const size_t begin = scanner.at;
    out.add(pattern, literal, begin);
    if (scanner.take("%") == 0) return;
    scanner.take("-_0^#");
    const char letter = scanner.take("%") != 0 ? '%' : scanner.take(kTimeLetters);
    if (letter == 0) unsupported("the time format '{:.3}'", pattern.view().substr(begin));
    if (letter == 'z' || letter == 'Z') continue;
    std::array<char, 128> text = {"000000"};
    const std::string directive(pattern.view().substr(begin, scanner.at - begin));
    if (letter != 'f') strftime_l(text.data(), text.size(), directive.c_str(), &time, kEnglish);
    spend(8);
    out.add(text.data(), pattern.source(begin, scanner.at));
  }
}

}  // namespace ingot::runtime::jinja
