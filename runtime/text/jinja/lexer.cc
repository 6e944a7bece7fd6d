#include "runtime/text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "runtime/text/jinja/characters.h"
#include "runtime/text/jinja/printing.h"
#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime::jinja {
namespace {

constexpr char kDigits[] = "0123456789";

// It reads the escape after a backslash, as in a string of Python.
void read_escape(std::string_view text, size_t& at, std::string& out) {
  const size_t begin = at;
  const char32_t letter = next_character(text, at);
  if (letter == '\n') return;
  if (letter >= 0x80) {  // Jinja escapes such a letter first, and the two backslashes make one.
    out += hex_escape(letter);
    return;
  }
  if (letter == 'N') unsupported("the escape \\N");
  const size_t simple = std::string_view("\\'\"abfnrtv").find(static_cast<char>(letter));
  const bool octal = letter >= '0' && letter <= '7';
  const size_t size = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : octal ? 3 : 0;
  if (size == 0) {
    if (simple == kNowhere) out += '\\';
    out += simple == kNowhere ? text[begin] : "\\'\"\a\b\f\n\r\t\v"[simple];
    return;
  }
  const std::string_view digits = text.substr(octal ? begin : at, size);
  int64_t code = 0;
  const char* end = std::from_chars(digits.begin(), digits.end(), code, octal ? 8 : 16).ptr;
  if ((!octal && end != digits.data() + size) || digits.starts_with('-') || code > 0x10FFFF)
    malformed("a string has a broken escape");
  if (code >= 0xD800 && code <= 0xDFFF) unsupported("a surrogate in a string");
  at = end - text.data();
  append_character(static_cast<char32_t>(code), out);
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(source), line_(line) {}

  std::vector<Token> run() {
    while (at_ < source_.size()) {
      size_t tag = source_.find('{', at_);
      while (tag != kNowhere && !is_at(tag + 1, "{%#")) tag = source_.find('{', tag + 1);
      read_text(tag);
      if (tag == kNowhere) break;
      if (source_[tag + 1] == '#') {
        skip_comment();
      } else if (const size_t end = bare_tag_end(tag, "raw"); end != kNowhere) {
        read_raw(end);
      } else {
        read_tag();
      }
    }
    add(Token::kEnd, 0, {});
    return std::move(tokens_);
  }

 private:
  bool is_at(size_t at, const char* choices) const {
    return at < source_.size() && std::string_view(choices).find(source_[at]) != kNowhere;
  }

  bool has(size_t at, const char* text) const {
    return at <= source_.size() && source_.substr(at).starts_with(text);
  }

  void move_to(size_t at) {
    for (; at_ < at; ++at_) line_ += source_[at_] == '\n' ? 1 : 0;
  }

  void add(Token::Type type, size_t size, Value&& value) {
    tokens_.push_back({type, line_, source_.substr(at_, size), std::move(value)});
    move_to(at_ + size);
  }

  // It reads up to the tag that opens at `tag`, less the white space that the tag removes.
  void read_text(size_t tag) {
    std::string_view text = source_.substr(at_, tag - at_);
    if (tag != kNowhere) {
      const size_t blanks = skip_backward(text, text.size(), is_blank);
      const size_t last_line = text.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (has(tag + 2, "-")) {
        text = text.substr(0, blanks);
      } else if (!has(tag + 2, "+") && !has(tag, "{{") && starts_line && blanks <= last_line) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) add(Token::kText, 0, own_string(text));
    move_to(std::min(tag, source_.size()));
  }

  size_t after_opening(size_t tag) const { return tag + (is_at(tag + 2, "-+") ? 3 : 2); }

  // It moves past the end of a tag, which starts at `at` with its sign, if it has one.
  void close_tag(size_t at, bool trims_newline) {
    size_t end = at + (is_at(at, "-+") ? 3 : 2);
    if (has(at, "-")) {
      end = skip_forward(source_, end, is_blank);
    } else if (trims_newline && !has(at, "+") && has(end, "\n")) {
      ++end;
    }
    move_to(end);
  }

  void skip_comment() {
    const size_t begin = after_opening(at_);
    const size_t end = source_.find("#}", begin);
    if (end == kNowhere) malformed("a comment has no end");
    close_tag(end > begin && is_at(end - 1, "-+") ? end - 1 : end, true);
  }

  // If the tag holds only this word, it returns where the tag's end starts.
  size_t bare_tag_end(size_t tag, const char* word) const {
    size_t at = skip_forward(source_, after_opening(tag), is_blank);
    if (!has(tag, "{%") || !has(at, word)) return kNowhere;
    at = skip_forward(source_, at + std::string_view(word).size(), is_blank);
    return has(is_at(at, "-+") ? at + 1 : at, "%}") ? at : kNowhere;
  }

  void read_raw(size_t opening_end) {
    close_tag(opening_end, false);
    for (size_t tag = at_; (tag = source_.find("{%", tag)) != kNowhere; ++tag) {
      if (const size_t end = bare_tag_end(tag, "endraw"); end != kNowhere) {
        read_text(tag);
        return close_tag(end, true);
      }
    }
    malformed("a raw block has no end");
  }

  void read_tag() {
    const bool is_block = has(at_, "{%");
    const char* closing = is_block ? "%}" : "}}";
    const size_t inside = after_opening(at_);
    add(Token::kSymbol, 2, {});
    move_to(inside);
    for (int open = 0;;) {  // A tag does not end inside brackets.
      move_to(skip_forward(source_, at_, is_blank));
      if (at_ == source_.size()) return;
      const size_t end = is_at(at_, is_block ? "-+" : "-") ? at_ + 1 : at_;
      if (open == 0 && has(end, closing)) {
        tokens_.push_back({Token::kSymbol, line_, closing, {}});
        return close_tag(at_, is_block);
      }
      if (is_at(at_, "([{")) ++open;
      if (is_at(at_, ")]}") && --open < 0) malformed("unexpected '{}'", source_.substr(at_, 1));
      read_token();
    }
  }

  void read_token() {
    if (is_at(at_, kDigits)) return read_number();
    if (is_at(at_, "'\"")) return read_string();
    if (const size_t size = skip_forward(source_, at_, is_word) - at_; size > 0)
      return add(Token::kName, size, own_string(source_.substr(at_, size)));
    const bool doubled =
        has(at_, "//") || has(at_, "**") || (is_at(at_, "=!<>") && has(at_ + 1, "="));
    if (!doubled && !is_at(at_, "+-*/%~[](){}<>=.:|,;"))
      malformed("unexpected '{:.2}'", source_.substr(at_));
    add(Token::kSymbol, doubled ? 2 : 1, {});
  }

  // It returns the end of a run of digits, each of which may follow an underscore.
  size_t skip_digits(size_t at, const char* digits) const {
    while (is_at(has(at, "_") ? at + 1 : at, digits)) at += has(at, "_") ? 2 : 1;
    return at;
  }

  void read_number() {
    const size_t whole = skip_digits(at_, kDigits);
    size_t end = whole;
    if (source_[at_ - 1] != '.') {  // In a.0.1 the numbers are indices.
      if (has(end, ".") && is_at(end + 1, kDigits)) end = skip_digits(end + 1, kDigits);
      const size_t exponent = end + (is_at(end + 1, "+-") ? 2 : 1);
      if (is_at(end, "eE") && is_at(exponent, kDigits)) end = skip_digits(exponent, kDigits);
    }
    const bool is_float = end > whole;
    if (!is_float && has(at_, "0")) {
      end = is_at(at_ + 1, "xXoObB") ? skip_digits(at_ + 2, "0123456789abcdefABCDEF")
                                     : skip_digits(at_, "0");
    }
    const std::string_view text = source_.substr(at_, end - at_);
    Value number = is_float ? parse_float(text, 0) : parse_integer(text, 0, 0);
    if (number.is(Kind::kUndefined)) malformed("'{:.40}' is no number", text);
    add(Token::kLiteral, text.size(), std::move(number));
  }

  void read_string() {
    std::string text;
    size_t at = at_ + 1;
    while (at < source_.size() && source_[at] != source_[at_]) {
      if (source_[at++] != '\\') {
        text += source_[at - 1];
      } else if (at < source_.size()) {
        read_escape(source_, at, text);
      }
    }
    if (at == source_.size()) malformed("a string has no end");
    add(Token::kLiteral, at + 1 - at_, own_string(text));
  }

  std::string_view source_;
  int& line_;
  size_t at_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string& source, int& line) {
  size_t size = 0;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source[i] != '\r' || source[i + 1] != '\n')
      source[size++] = source[i] == '\r' ? '\n' : source[i];
  }
  source.resize(size);
  if (source.ends_with('\n')) source.pop_back();
  return Lexer(source, line).run();
}

}  // namespace ingot::runtime::jinja
