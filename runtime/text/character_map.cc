#include "runtime/text/character_map.h"

#include <cstring>

#include "core/error.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

// `tokenizers` looks up a longer grapheme only by its characters.
constexpr size_t kLongestKey = 5;

// A unit of the trie is a leaf, whose top bit is set and whose other bits are a value; or a node:
//
//   bits 0 to 7   the byte that leads here
//   bit 8         whether a key ends here. Its leaf is the child for byte 0
//   bits 10 on    an offset, shifted up by 8 if bit 9 is set
//
// The child for a byte is at: the node's index ^ its offset ^ that byte.
constexpr uint32_t kLeaf = 1U << 31;
uint32_t label_of(uint32_t unit) { return unit & (kLeaf | 0xFF); }
bool ends_key(uint32_t unit) { return (unit & 0x100) != 0; }
uint32_t offset_of(uint32_t unit) { return unit >> 10 << ((unit & 0x200) != 0 ? 8 : 0); }

[[noreturn]] void fail_damaged() { fail(ErrorCode::kCorrupt, "precompiled_charsmap is damaged"); }

}  // namespace

std::string from_base64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t held = 0;
  int bits = 0;
  for (const char digit : text.substr(0, text.find_last_not_of('=') + 1)) {
    const size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) fail_damaged();
    held = held << 6 | value;
    bits += 6;
    if (bits >= 8) bytes += static_cast<char>(held >> (bits -= 8));
  }
  return bytes;
}

CharacterMap::CharacterMap(std::string_view base64) {
  const std::string bytes = from_base64(base64);
  uint32_t size = 0;
  if (bytes.size() < sizeof size) fail_damaged();
  std::memcpy(&size, bytes.data(), sizeof size);
  if (size == 0 || size % sizeof size != 0 || size > bytes.size() - sizeof size) fail_damaged();
  units_.resize(size / sizeof size);
  std::memcpy(units_.data(), bytes.data() + sizeof size, size);
  replacements_ = bytes.substr(sizeof size + size);
  if (repair_utf8(replacements_) != replacements_) fail_damaged();
}

std::optional<std::string_view> CharacterMap::find(std::string_view text) const {
  const auto unit_at = [&](uint32_t index) {
    if (index >= units_.size()) fail_damaged();
    return units_[index];
  };
  uint32_t children = offset_of(units_.front());
  for (const uint8_t byte : text) {
    if (byte == 0) break;
    const uint32_t unit = unit_at(children ^ byte);
    if (label_of(unit) != byte) break;
    children ^= byte ^ offset_of(unit);
    if (!ends_key(unit)) continue;
    const uint32_t start = unit_at(children) & ~kLeaf;
    // A replacement cannot start within a character.
    if (start > replacements_.size() || !starts_character(replacements_[start])) fail_damaged();
    return replacements_.c_str() + start;
  }
  return std::nullopt;
}

void CharacterMap::apply(std::string_view grapheme, std::string& result) const {
  if (const auto whole = grapheme.size() <= kLongestKey ? find(grapheme) : std::nullopt) {
    result += *whole;
    return;
  }
  for (size_t end = 0; end < grapheme.size();) {
    const size_t begin = end;
    next_character(grapheme, end);
    const std::string_view character = grapheme.substr(begin, end - begin);
    result += find(character).value_or(character);
  }
}

}  // namespace ingot::runtime
