#include "runtime/text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <new>
#include <string>

#include "core/error.h"
#include "core/io/limits.h"

namespace ingot::runtime {
namespace {

constexpr std::string_view kPunctuation = R"( !"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)";

bool is_one_of(char character, std::string_view set) {
  return set.find(character) != std::string_view::npos;
}

// Rewrites an Oniguruma pattern for PCRE2, by consuming `rest_` one construct at a time.
class Translator {
 public:
  explicit Translator(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  std::string run() {
    while (!rest_.empty()) {
      if (rest_[0] == '\\' && rest_.size() > 1) {
        escape();
      } else if (in_class_) {
        class_member();
      } else {
        plain();
      }
    }
    return result_;
  }

 private:
  void escape() {
    const char letter = rest_[1];
    if (letter == 's' || letter == 'S') {
      // PCRE2's \s also takes U+180E, which Unicode no longer counts as white space.
      result_ += letter == 's' ? R"(\p{White_Space})" : R"(\P{White_Space})";
      rest_.remove_prefix(2);
    } else if (letter == 'p' || letter == 'P') {
      // General categories only: PCRE2 reads a script's name as its script extensions.
      const size_t close = rest_.find('}');
      const bool category = (close == 4 || close == 5) && is_one_of(rest_[3], "CLMNPSZ");
      if (!category) refuse(close == std::string_view::npos ? 2 : close + 1);
      copy(close + 1);
    } else if (is_one_of(letter, "dDfnrt") || is_one_of(letter, kPunctuation)) {
      copy(2);
    } else {
      refuse(2);
    }
  }

  void class_member() {
    // Oniguruma has nested classes and intersections; PCRE2 would take them as characters.
    if (rest_[0] == '[') refuse(1);
    if (rest_.starts_with("&&")) refuse(2);
    in_class_ = rest_[0] != ']';
    copy(1);
  }

  void plain() {
    // {n,m}+ repeats the repeat in Oniguruma, and is possessive in PCRE2.
    if (rest_.starts_with("}+")) refuse(2);
    if (rest_.starts_with("(*")) refuse(2);
    // Of the options, only (?i:...) means the same in both.
    if (rest_.starts_with("(?") && rest_.size() > 2 && !is_one_of(rest_[2], ":=!<>") &&
        !rest_.starts_with("(?i:")) {
      refuse(4);
    }
    in_class_ = rest_[0] == '[';
    // A bracket that comes first in a class is a member, not the end.
    copy(rest_.starts_with("[^]") ? 3 : rest_.starts_with("[]") ? 2 : 1);
  }

  void copy(size_t size) {
    result_ += rest_.substr(0, size);
    rest_.remove_prefix(size);
  }

  [[noreturn]] void refuse(size_t size) const {
    fail(ErrorCode::kUnsupported, "\"{}\" in the pattern \"{}\" is not supported",
         rest_.substr(0, size), pattern_);
  }

  std::string_view pattern_;
  std::string_view rest_;
  std::string result_;
  bool in_class_ = false;
};

std::string error_text(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

template <class T>
std::shared_ptr<T> own(T* pointer, void (*release)(T*)) {
  if (pointer == nullptr) throw std::bad_alloc();
  return {pointer, release};
}

// The match of a long run of spaces backtracks once for each, so the limit grows with the text.
uint32_t match_limit(std::string_view text) {
  return std::min<int64_t>(limits::kPatternSteps + limits::kPatternStepsPerByte * std::ssize(text),
                           std::numeric_limits<uint32_t>::max());
}

}  // namespace

Regex::Regex(std::string_view pattern) {
  const std::string translated = Translator(pattern).run();
  int error = 0;
  PCRE2_SIZE offset = 0;
  // In Oniguruma, ^ and $ always match at line breaks.
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, nullptr);
  if (code == nullptr) {
    if (error == PCRE2_ERROR_HEAP_FAILED) throw std::bad_alloc();
    fail(ErrorCode::kUnsupported, "cannot compile the pattern \"{}\": {}", pattern,
         error_text(error));
  }
  code_ = own(code, pcre2_code_free);
  uint32_t matches_empty = 0;
  pcre2_pattern_info(code, PCRE2_INFO_MATCHEMPTY, &matches_empty);
  if (matches_empty != 0) {
    fail(ErrorCode::kUnsupported,
         "the pattern \"{}\" can match the empty string, which is not supported", pattern);
  }
  // This fails where a process may not make code. PCRE2 then interprets, with the same matches.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

Regex Regex::literal(std::string_view text) {
  std::string pattern;
  for (const char character : text) {
    if (is_one_of(character, kPunctuation)) pattern += '\\';
    pattern += character;
  }
  return Regex(pattern);
}

void Regex::for_each_match(std::string_view text,
                           const std::function<void(size_t, size_t)>& visit) const {
  const auto data = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto context = own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  pcre2_set_match_limit(context.get(), match_limit(text));
  const PCRE2_SIZE* match = pcre2_get_ovector_pointer(data.get());
  for (size_t offset = 0; offset < text.size(); offset = match[1]) {
    // Checking the UTF-8 of the remaining text at every match would be quadratic.
    const int status =
        pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), offset,
                    PCRE2_NO_UTF_CHECK, data.get(), context.get());
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status == PCRE2_ERROR_NOMEMORY) throw std::bad_alloc();
    if (status < 0) {
      fail(ErrorCode::kUnsupported, "the tokenizer's pattern failed on this text: {}",
           error_text(status));
    }
    visit(match[0], match[1]);
  }
}

}  // namespace ingot::runtime
