#pragma once

#include <string>
#include <string_view>

#include "runtime/text/tokenizer_spec.h"

namespace ingot::runtime {

// Rewrites text before it is cut into pieces. The steps give the same result in any order.
class Normalizer {
 public:
  explicit Normalizer(const TokenizerSpec& spec)
      : nfc_(spec.nfc), marks_spaces_(spec.marks_spaces), prepends_marker_(spec.prepends_marker) {}

  // `text` must be valid UTF-8. `with_prefix` is false if it continues a text that had the prefix.
  std::string apply(std::string_view text, bool with_prefix) const;

 private:
  bool nfc_;
  bool marks_spaces_;
  bool prepends_marker_;
};

}  // namespace ingot::runtime
