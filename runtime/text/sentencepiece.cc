#include "runtime/text/sentencepiece.h"

#include <algorithm>
#include <charconv>

#include "core/error.h"

namespace ingot::runtime {
namespace {

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  result.reserve(text.size());
  for (size_t found = 0; (found = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, found)).append(to);
    text.remove_prefix(found + from.size());
  }
  result += text;
  return result;
}

}  // namespace

std::string mark_spaces(std::string_view text) { return replace_all(text, " ", kSpaceMarker); }

std::string unmark_spaces(std::string_view token, std::string_view space) {
  return replace_all(token, kSpaceMarker, space);
}

void split_at_markers(std::string_view text, const std::function<void(std::string_view)>& visit) {
  while (!text.empty()) {
    const size_t end = std::min(text.find(kSpaceMarker, 1), text.size());
    visit(text.substr(0, end));
    text.remove_prefix(end);
  }
}

std::string to_byte_token(uint8_t byte) { return format("<0x{:02X}>", byte); }

std::optional<uint8_t> from_byte_token(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  const char* end = &token[5];
  if (std::from_chars(&token[3], end, byte, 16).ptr != end) return std::nullopt;
  return byte;
}

}  // namespace ingot::runtime
