#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace ingot::runtime {

// A tokenizer's pattern, run by PCRE2. Immutable and thread-safe.
//
// Patterns are written for Oniguruma, which `tokenizers` uses. Syntax that the two engines read
// differently is translated, or else refused with kUnsupported. So is a pattern that can match
// the empty string, because the engines step over an empty match differently.
class Regex {
 public:
  explicit Regex(std::string_view pattern);
  static Regex literal(std::string_view text);

  // Visits the matches from left to right, as offsets. `text` must be valid UTF-8.
  void for_each_match(std::string_view text,
                      const std::function<void(size_t begin, size_t end)>& visit) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace ingot::runtime
