#include "tools/cli/token_ids.h"

#include <charconv>

#include "core/error.h"

namespace ingot::cli {

std::vector<int32_t> parse_token_ids(std::string_view text) {
  constexpr std::string_view kBetween = " ,\t\r\n";
  std::vector<int32_t> ids;
  for (size_t at = text.find_first_not_of(kBetween); at != std::string_view::npos;) {
    const std::string_view word = text.substr(at, text.find_first_of(kBetween, at) - at);
    int32_t id = 0;
    const auto [stop, error] = std::from_chars(word.begin(), word.end(), id);
    require(error == std::errc() && stop == word.end() && id >= 0, "'{:.40}' is no token id", word);
    ids.push_back(id);
    at = text.find_first_not_of(kBetween, at + word.size());
  }
  require(!ids.empty(), "there are no token ids");
  return ids;
}

std::string token_ids_text(std::span<const int32_t> ids) {
  std::string text;
  for (const int32_t id : ids) text += format("{}{}", text.empty() ? "" : " ", id);
  return text;
}

}  // namespace ingot::cli
