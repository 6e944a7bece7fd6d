#include "runtime/constraints/regex.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <vector>

#include "core/error.h"
#include "core/io/limits.h"
#include "runtime/constraints/ebnf.h"
#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime::ebnf {
namespace {

constexpr int64_t kMostBytes = 10'000;
constexpr int64_t kDeepestGroup = 64;
constexpr int64_t kMostRepeats = 100'000;
constexpr char32_t kLastCharacter = 0x10FFFF;

using Characters = std::vector<CharacterRange>;  // In any order, and they may overlap.

Characters all_but(Characters set) {
  std::ranges::sort(set, {}, &CharacterRange::first);
  Characters rest;
  char32_t next = 0;
  for (const auto& [first, last] : set) {
    if (first > next) rest.push_back({next, first - 1});
    next = std::max<char32_t>(next, last + 1);
  }
  if (next <= kLastCharacter) rest.push_back({next, kLastCharacter});
  return rest;
}

Characters joined(Characters set, const Characters& more) {
  set.insert(set.end(), more.begin(), more.end());
  return set;
}

// Of \d, \s and \w.
Characters set_named(char letter) {
  if (letter == 'd') return {{'0', '9'}};
  if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  return {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
          {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
}

class Translator {
 public:
  Translator(std::string_view regex, bool is_in_json) : rest_(regex), is_in_json_(is_in_json) {
    check_utf8(regex);
    limits::check(regex.size(), kMostBytes, "bytes");
  }

  std::string whole() {
    std::vector<std::string> all;
    do {
      const Part part = sequence(0);
      const std::string any = is_in_json_ ? expression_of({{0, kLastCharacter}}) + "* " : "";
      all.push_back((part.holds_start ? "" : any) + part.expression + " " +
                    (part.holds_end ? "" : any));
    } while (take("|"));
    require(rest_.empty(), "it closes a group that it never opened");
    return one_of(all);
  }

 private:
  struct Part {
    std::string expression;
    bool holds_start = false;  // Some way through it has that anchor.
    bool holds_end = false;
  };

  [[noreturn]] static void refuse(std::string_view what) {
    fail(ErrorCode::kUnsupported, "{} cannot be enforced", what);
  }

  bool take(std::string_view text) {
    const bool is_next = rest_.starts_with(text);
    if (is_next) rest_.remove_prefix(text.size());
    return is_next;
  }

  char32_t take_character() {
    require(!rest_.empty(), "it is cut short");
    size_t size = 0;
    const char32_t character = next_character(rest_, size);
    rest_.remove_prefix(size);
    return character;
  }

  // Of up to that many digits.
  std::optional<uint32_t> take_number(int base, size_t most = std::string_view::npos) {
    uint32_t value = 0;
    const std::string_view digits = rest_.substr(0, most);
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    require(error != std::errc::result_out_of_range, "a number in it is too large");
    if (error != std::errc()) return std::nullopt;
    rest_.remove_prefix(end - digits.data());
    return value;
  }

  std::string expression_of(const Characters& set) const {
    Characters excluded = joined(all_but(set), {{0xD800, 0xDFFF}});
    if (is_in_json_) excluded = joined(excluded, {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}});
    std::string ranges;
    for (const auto& [first, last] : all_but(excluded))
      ranges += format("\\U{:08x}-\\U{:08x}", uint32_t{first}, uint32_t{last});
    if (ranges.empty())
      refuse(is_in_json_ ? "a quote, a backslash or a control character"
                         : "a class of no characters");
    return "[" + ranges + "]";
  }

  // After the backslash.
  Characters escaped() {
    const char32_t letter = take_character();
    const auto one = [](char32_t character) { return Characters{{character, character}}; };
    if (letter > 127 || std::isalnum(static_cast<int>(letter)) == 0) return one(letter);
    const auto small = static_cast<char>(letter | 32);
    if (small == 'd' || small == 's' || small == 'w')
      return letter == char32_t(small) ? set_named(small) : all_but(set_named(small));
    if (const size_t at = std::string_view("tnvfr").find(static_cast<char>(letter));
        at != std::string_view::npos)
      return one('\t' + at);
    if (letter != 'x' && letter != 'u') refuse(format("\\{}", static_cast<char>(letter)));
    const bool has_braces = letter == 'u' && take("{");
    const size_t size = rest_.size();
    const size_t digits = has_braces ? 6 : letter == 'x' ? 2 : 4;
    const std::optional<uint32_t> code = take_number(16, digits);
    require(
        code && *code <= kLastCharacter && (has_braces ? take("}") : size - rest_.size() == digits),
        "the code of a character in it is malformed");
    return one(*code);
  }

  Characters member() {
    if (take("\\")) return escaped();
    const char32_t character = take_character();
    return {{character, character}};
  }

  // After the bracket.
  Characters bracketed() {
    const auto is_one = [](const Characters& set) {
      return set.size() == 1 && set[0].first == set[0].last;
    };
    const bool is_negated = take("^");
    // Dialects differ on these.
    if (rest_.starts_with(']')) refuse("a class that begins with ]");
    Characters set;
    while (!take("]")) {
      if (rest_.starts_with("[:")) refuse("a class such as [:alpha:]");
      Characters next = member();
      if (is_one(next) && !rest_.starts_with("-]") && take("-")) {
        const Characters last = member();
        require(is_one(last) && last[0].first >= next[0].first, "a range in it is malformed");
        next[0].last = last[0].last;
      }
      set = joined(std::move(set), next);
    }
    return is_negated ? all_but(set) : set;
  }

  // After the parenthesis.
  Part group(int64_t depth) {
    limits::check(depth, kDeepestGroup, "nested groups");
    const bool looks_behind = rest_.starts_with("?<=") || rest_.starts_with("?<!");
    if (!looks_behind && (take("?<") || take("?P<"))) {
      while (take_character() != '>') continue;
    } else if (!take("?:") && rest_.starts_with('?')) {
      refuse(format("a group that begins with ({:.{}}", rest_, looks_behind ? 3 : 2));
    }
    Part whole;
    std::vector<std::string> all;
    do {
      const Part part = sequence(depth);
      all.push_back(part.expression);
      whole = {"", whole.holds_start || part.holds_start, whole.holds_end || part.holds_end};
    } while (take("|"));
    require(take(")"), "a group in it is never closed");
    whole.expression = one_of(all);
    return whole;
  }

  Part atom(int64_t depth) {
    if (take("^")) return {literal(""), true, false};
    if (take("$")) return {literal(""), false, true};
    if (take("(")) return group(depth + 1);
    if (take("[")) return {expression_of(bracketed())};
    if (take(".")) return {expression_of(all_but({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}))};
    require(repetition().empty(), "it repeats nothing, or repeats twice");
    return {expression_of(member())};
  }

  // Empty if none comes next. A brace that begins none is a character.
  std::string repetition() {
    for (const char* sign : {"*", "+", "?"}) {
      if (take(sign)) return sign;
    }
    const std::string_view before = rest_;
    if (!take("{")) return {};
    const std::optional<uint32_t> least = take_number(10);
    const std::optional<uint32_t> most = take(",") ? take_number(10) : least;
    const bool is_closed = take("}");
    if (!least && most && is_closed) refuse("{,n}, which dialects differ on,");
    if (!least || !is_closed) {
      rest_ = before;
      return {};
    }
    require(most.value_or(*least) >= *least, "a repetition in it has its bounds out of order");
    limits::check(most.value_or(*least), kMostRepeats, "repeats");
    return format("{{{},{}}}", *least, most ? std::to_string(*most) : "");
  }

  Part sequence(int64_t depth) {
    Part whole;
    while (!rest_.empty() && !rest_.starts_with('|') && !rest_.starts_with(')')) {
      const Part part = atom(depth);
      const std::string repeats = repetition();
      if (!repeats.empty()) take("?");  // A lazy one matches the same texts.
      if (whole.holds_end || (part.holds_start && !whole.expression.empty()) ||
          ((part.holds_start || part.holds_end) && !repeats.empty()))
        refuse("an anchor that is at neither end");
      whole.expression += part.expression + repeats + " ";
      whole.holds_start = whole.holds_start || part.holds_start;
      whole.holds_end = part.holds_end;
    }
    if (whole.expression.empty()) whole.expression = literal("");
    return whole;
  }

  std::string_view rest_;
  bool is_in_json_;
};

}  // namespace

std::string whole_match(std::string_view regex) { return Translator(regex, false).whole(); }

std::string search_match(std::string_view regex) { return Translator(regex, true).whole(); }

}  // namespace ingot::runtime::ebnf
