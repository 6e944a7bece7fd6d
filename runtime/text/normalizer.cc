#include "runtime/text/normalizer.h"

#include "runtime/text/nfc.h"
#include "runtime/text/sentencepiece.h"

namespace ingot::runtime {

std::string Normalizer::apply(std::string_view text, bool with_prefix) const {
  std::string result = nfc_ ? to_nfc(text) : std::string(text);
  if (marks_spaces_) result = mark_spaces(result);
  if (prepends_marker_ && with_prefix && !result.empty()) result.insert(0, kSpaceMarker);
  return result;
}

}  // namespace ingot::runtime
