#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/text/regex.h"
#include "runtime/text/tokenizer_spec.h"

namespace ingot::runtime {

// Cuts text into pieces, roughly words, that no token may cross. Each step works on the pieces of
// the step before, and sees nothing beyond the ends of one.
class PreTokenizer {
 public:
  // A piece is never empty, and is valid only during the call.
  using Visit = std::function<void(std::string_view piece)>;

  explicit PreTokenizer(std::span<const SplitSpec> splits);

  // `text` must be valid UTF-8.
  void split(std::string_view text, const Visit& visit) const { split_from(0, text, visit); }

 private:
  struct Step {
    SplitSpec::Kind kind;
    bool drops_gaps;
    std::optional<Regex> regex;
  };

  void split_from(size_t step, std::string_view text, const Visit& visit) const;

  std::vector<Step> steps_;
};

}  // namespace ingot::runtime
