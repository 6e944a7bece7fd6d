#include "runtime/text/jinja/characters.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime::jinja {
namespace {

// These are properties of Unicode that utf8proc does not have: Numeric_Type=Digit, Other_Lowercase,
// Other_Uppercase, and the punctuation that is Case_Ignorable.
constexpr CharacterRange kOtherDigits[] = {
    {0xB2, 0xB3},       {0xB9, 0xB9},       {0x1369, 0x1371},   {0x19DA, 0x19DA},
    {0x2070, 0x2070},   {0x2074, 0x2079},   {0x2080, 0x2089},   {0x2460, 0x2468},
    {0x2474, 0x247C},   {0x2488, 0x2490},   {0x24EA, 0x24EA},   {0x24F5, 0x24FD},
    {0x24FF, 0x24FF},   {0x2776, 0x277E},   {0x2780, 0x2788},   {0x278A, 0x2792},
    {0x10A40, 0x10A43}, {0x10E60, 0x10E68}, {0x11052, 0x1105A}, {0x1F100, 0x1F10A}};
constexpr CharacterRange kOtherLowercase[] = {
    {0xAA, 0xAA},       {0xBA, 0xBA},      {0x2B0, 0x2B8},   {0x2C0, 0x2C1},   {0x2E0, 0x2E4},
    {0x345, 0x345},     {0x37A, 0x37A},    {0x1D2C, 0x1D6A}, {0x1D78, 0x1D78}, {0x1D9B, 0x1DBF},
    {0x2071, 0x2071},   {0x207F, 0x207F},  {0x2090, 0x209C}, {0x2170, 0x217F}, {0x24D0, 0x24E9},
    {0x2C7C, 0x2C7D},   {0xA69C, 0xA69D},  {0xA770, 0xA770}, {0xA7F8, 0xA7F9}, {0xAB5C, 0xAB5F},
    {0x10780, 0x10780}, {0x10783, 0x107BA}};
constexpr CharacterRange kOtherUppercase[] = {
    {0x2160, 0x216F}, {0x24B6, 0x24CF}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}};
constexpr std::u32string_view kInsideWords =
    U"'.:\u00B7\u0387\u055F\u05F4\u2018\u2019\u2024\u2027\uFE13\uFE52\uFE55\uFF07\uFF0E\uFF1A";

constexpr char32_t kCapitalSigma = 0x3A3;
constexpr char32_t kFinalSigma = 0x3C2;
constexpr char32_t kDottedCapitalI = 0x130;
constexpr char32_t kIota = 0x3B9;
constexpr char32_t kIotaSubscript = 0x345;

// Each bit of `categories` stands for one of utf8proc's.
bool is_among(char32_t character, uint32_t categories) {
  return (categories >> utf8proc_category(static_cast<int32_t>(character)) & 1) != 0;
}

template <class... Category>
constexpr uint32_t bits(Category... category) {
  return ((1U << category) | ...);
}

bool is_lower(char32_t character) {
  return is_among(character, bits(UTF8PROC_CATEGORY_LL)) || is_in(kOtherLowercase, character);
}

bool is_upper(char32_t character) {
  return is_among(character, bits(UTF8PROC_CATEGORY_LU)) || is_in(kOtherUppercase, character);
}

bool is_cased(char32_t character) {
  return is_lower(character) || is_upper(character) ||
         is_among(character, bits(UTF8PROC_CATEGORY_LT));
}

bool is_case_ignorable(char32_t character) {
  return is_among(character, bits(UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME, UTF8PROC_CATEGORY_CF,
                                  UTF8PROC_CATEGORY_LM, UTF8PROC_CATEGORY_SK)) ||
         kInsideWords.find(character) != kNowhere;
}

bool ends_word(std::string_view text, size_t begin, size_t end) {
  begin = skip_backward(text, begin, is_case_ignorable);
  end = skip_forward(text, end, is_case_ignorable);
  return begin > 0 && is_cased(previous_character(text, begin)) &&
         (end == text.size() || !is_cased(next_character(text, end)));
}

// utf8proc maps one character to one. A small letter whose capital takes several, such as the sharp
// s or a ligature, folds to the same several in lower case.
void append_capital(char32_t character, bool title, std::string& out) {
  const auto code = static_cast<int32_t>(character);
  const bool has_one_title = title && character >= 0x1F80 && character <= 0x1FFC &&
                             is_among(utf8proc_totitle(code), bits(UTF8PROC_CATEGORY_LT));
  std::array<int32_t, 4> folded{};
  const auto count =
      utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || is_upper(character) || has_one_title)
    return append_character(title ? utf8proc_totitle(code) : utf8proc_toupper(code), out);
  bool capital = true;
  for (const int32_t part : std::span(folded).first(count)) {
    append_character(capital ? utf8proc_toupper(part) : part == kIota ? kIotaSubscript : part, out);
    if (title && is_letter(part) && is_cased(part)) capital = false;
  }
}

// It drops the spaces around a number, a plus sign and underscores between digits, and turns digits
// of any script into ASCII. Text that cannot be a number becomes empty.
std::string plain_number(std::string_view text, bool (*is_figure)(char32_t)) {
  spend(text.size());
  text = text.substr(0, skip_backward(text, text.size(), is_space));
  size_t at = skip_forward(text, 0, is_space);
  if (text.substr(at).starts_with('+') && !text.substr(at).starts_with("+-")) ++at;
  std::string plain;
  while (at < text.size()) {
    char32_t character = next_character(text, at);
    if (character == '_') {
      size_t next = at;
      if (plain.empty() || !is_figure(plain.back()) || at == text.size() ||
          !is_figure(next_character(text, next)))
        return {};
      continue;
    }
    if (character >= 0x80) {
      if (!is_decimal(character)) return {};
      int below = 0;  // Unicode keeps the ten digits of a script together and in order.
      while (is_decimal(character - below - 1)) ++below;
      character = '0' + below % 10;
    }
    plain += static_cast<char>(character);
  }
  return plain;
}

}  // namespace

bool is_blank(char32_t character) {
  return (character >= 0x1C && character <= 0x1F) || is_space(character);
}

bool is_letter(char32_t character) {
  return is_among(character, bits(UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LT,
                                  UTF8PROC_CATEGORY_LM, UTF8PROC_CATEGORY_LO));
}

bool is_decimal(char32_t character) { return is_among(character, bits(UTF8PROC_CATEGORY_ND)); }

bool is_digit(char32_t character) {
  return is_decimal(character) || is_in(kOtherDigits, character);
}

bool is_alphanumeric(char32_t character) { return is_letter(character) || is_number(character); }

bool is_word(char32_t character) { return character == '_' || is_alphanumeric(character); }

bool is_printable(char32_t character) {
  return character == ' ' ||
         !is_among(character, bits(UTF8PROC_CATEGORY_CN, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CF,
                                   UTF8PROC_CATEGORY_CS, UTF8PROC_CATEGORY_CO, UTF8PROC_CATEGORY_ZS,
                                   UTF8PROC_CATEGORY_ZL, UTF8PROC_CATEGORY_ZP));
}

Value with_case(const Value& string, Case wanted) {
  const String& from = string_of(string);
  const std::string_view text = from.view();
  String result;
  std::string mapped;
  bool capital = wanted != Case::kLower;
  size_t word = 0;  // The title filter lowers the rest of a word apart from its first letter.
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    const char32_t character = next_character(text, end);
    mapped.clear();
    if (capital) {
      append_capital(character, wanted == Case::kCapitalized || wanted == Case::kTitle, mapped);
      if (wanted == Case::kTitleFilter) word = end;
    } else if (character == kDottedCapitalI) {
      mapped = "i\u0307";
    } else if (character == kCapitalSigma &&
               ends_word(text.substr(word), begin - word, end - word)) {
      append_character(kFinalSigma, mapped);
    } else {
      append_character(utf8proc_tolower(static_cast<int32_t>(character)), mapped);
    }
    result.add(mapped, from.source(begin, end));
    if (wanted == Case::kCapitalized) capital = false;
    if (wanted == Case::kTitle) capital = !is_cased(character);
    if (wanted == Case::kTitleFilter)
      capital = is_blank(character) || std::u32string_view(U"-({[<").find(character) != kNowhere;
  }
  return result.finish(string.is_markup() && wanted != Case::kTitleFilter);
}

bool has_case(std::string_view text, Case wanted) {
  spend(text.size());
  bool found = false;
  for (size_t at = 0; at < text.size();) {
    const char32_t character = next_character(text, at);
    if (!is_cased(character)) continue;
    if (!(wanted == Case::kLower ? is_lower(character) : is_upper(character))) return false;
    found = true;
  }
  return found;
}

int64_t count_characters(std::string_view text) {
  spend(text.size() / (2 * kScannedPerStep));
  return std::ranges::count_if(text, starts_character);
}

size_t offset_of(std::string_view text, int64_t index) {
  const size_t start = index < 0 ? text.size() : 0;
  size_t at = start;
  for (; index > 0 && at < text.size(); --index) next_character(text, at);
  for (; index < 0 && at > 0; ++index) previous_character(text, at);
  spend((std::max(at, start) - std::min(at, start)) / kScannedPerStep);
  return index == 0 ? at : kNowhere;
}

// Each place that starts with the right byte is charged, so a search cannot be quadratic for free.
size_t search(std::string_view text, std::string_view part, size_t begin) {
  if (part.empty()) return begin <= text.size() ? begin : kNowhere;
  for (size_t at = begin; at + part.size() <= text.size(); ++at) {
    const size_t from = at;
    at = std::min(text.find(part[0], at), text.size());
    spend(1 + (at - from + part.size()) / kCopiedPerStep);
    if (text.substr(at).starts_with(part)) return at;
  }
  return kNowhere;
}

size_t search_backward(std::string_view text, std::string_view part) {
  if (part.empty()) return text.size();
  for (size_t end = text.size(); end >= part.size(); --end) {
    const size_t from = end;
    end = text.rfind(part.back(), end - 1) + 1;
    spend(1 + (from - end) / kScannedPerStep + part.size() / kCopiedPerStep);
    if (text.substr(0, end).ends_with(part)) return end - part.size();
    if (end == 0) break;
  }
  return kNowhere;
}

Value parse_integer(std::string_view text, int64_t base, int32_t source) {
  std::string digits = plain_number(text, is_alphanumeric);
  const size_t start = digits.starts_with('-') ? 1 : 0;
  if (digits.size() > start + 2 && digits[start] == '0' && digits[start + 2] != '-') {
    const int letter = digits[start + 1] | 0x20;
    const int named = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
    if (named != 0 && (base == 0 || base == named)) {
      base = named;
      digits.erase(start, 2);
    }
  }
  if (base == 0) base = 10;
  if (base < 2 || base > 36) return {};
  int64_t number = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, number, static_cast<int>(base));
  if (end != last || error == std::errc::invalid_argument) return {};
  if (error == std::errc()) return Value(Kind::kInteger, number, source);
  if (base != 10) integer_overflow();
  digits.erase(start, digits.find_first_not_of('0', start) - start);
  return String(std::move(digits), source).finish().recast(Kind::kLongInteger, 0);
}

Value parse_float(std::string_view text, int32_t source) {
  const std::string digits = plain_number(text, is_decimal);
  double number = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, number);
  if (end != last || error == std::errc::invalid_argument || digits.ends_with(')')) return {};
  if (error != std::errc()) unsupported("the number {:.40}, which no float holds", digits);
  return Value::real(number, source);
}

}  // namespace ingot::runtime::jinja
