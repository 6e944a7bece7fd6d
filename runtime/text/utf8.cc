#include "runtime/text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "core/error.h"

namespace ingot::runtime {
namespace {

struct Sequence {
  enum State : uint8_t { kWhole, kUnfinished, kBroken };
  State state;
  size_t size;  // The bytes that fit the character so far; at least one.
};

// Reads the first character of non-empty `bytes`.
Sequence scan(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {Sequence::kWhole, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Sequence::kBroken, 1};
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  uint8_t low = 0x80;
  uint8_t high = 0xBF;
  if (lead == 0xE0) low = 0xA0;
  if (lead == 0xED) high = 0x9F;
  if (lead == 0xF0) low = 0x90;
  if (lead == 0xF4) high = 0x8F;
  const size_t size = std::countl_one(lead);
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Sequence::kUnfinished, i};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    if (byte < low || byte > high) return {Sequence::kBroken, i};
    low = 0x80;
    high = 0xBF;
  }
  return {Sequence::kWhole, size};
}

// A byte-order mark, or the zero bytes that UTF-16 gives to spaces and Latin letters.
bool looks_like_utf16(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return true;
  const std::string_view head = text.substr(0, 256);
  return static_cast<size_t>(std::ranges::count(head, '\0')) * 4 > head.size();
}

}  // namespace

void check_utf8(std::string_view text) {
  for (size_t offset = 0; offset < text.size();) {
    const Sequence sequence = scan(text.substr(offset));
    if (sequence.state != Sequence::kWhole) {
      fail(ErrorCode::kInvalidArgument, "the text is not valid UTF-8 at byte {} (0x{:02X}); {}",
           offset, static_cast<uint8_t>(text[offset]),
           looks_like_utf16(text) ? "it looks like UTF-16: convert it with iconv -f UTF-16 -t UTF-8"
                                  : "save it as UTF-8");
    }
    offset += sequence.size;
  }
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const auto [state, size] = scan(bytes);
    text += state == Sequence::kWhole ? bytes.substr(0, size) : kReplacementCharacter;
    bytes.remove_prefix(size);
  }
  return text;
}

size_t unfinished_utf8_size(std::string_view bytes) {
  for (size_t size = 1; size <= std::min<size_t>(3, bytes.size()); ++size) {
    if (scan(bytes.substr(bytes.size() - size)).state == Sequence::kUnfinished) return size;
  }
  return 0;
}

char32_t next_character(std::string_view text, size_t& offset) {
  const auto lead = static_cast<uint8_t>(text[offset++]);
  const int size = std::countl_one(lead);  // Zero for ASCII.
  char32_t character = lead & (0x7FU >> size);
  for (int i = 1; i < size && offset < text.size(); ++i)
    character = (character << 6) | (text[offset++] & 0x3F);
  return character;
}

char32_t previous_character(std::string_view text, size_t& offset) {
  --offset;
  while ((text[offset] & 0xC0) == 0x80) --offset;
  size_t start = offset;
  return next_character(text, start);
}

void append_character(char32_t character, std::string& text) {
  std::array<uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<int32_t>(character), bytes.data());
  text.append(bytes.begin(), bytes.begin() + size);
}

}  // namespace ingot::runtime
