#include "runtime/text/stop_strings.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {

StopStrings::StopStrings(std::span<const std::string> strings) : strings_(strings) {
  for (const std::string& text : strings) {
    require(!text.empty(), "a stop string is empty");
    with_subject("a stop string", [&] { check_utf8(text); });
  }
}

std::string StopStrings::push(std::string_view piece) {
  if (found_) return {};
  held_ += piece;
  size_t end = std::string::npos;
  for (const std::string& text : strings_) end = std::min(end, held_.find(text));
  found_ = end != std::string::npos;
  const auto may_start_one = [&](size_t at) {
    return std::ranges::any_of(strings_, [&](const std::string& text) {
      return text.starts_with(std::string_view(held_).substr(at));
    });
  };
  if (!found_) {
    end = 0;
    while (end < held_.size() && !may_start_one(end)) ++end;
  }
  std::string released = held_.substr(0, end);
  held_.erase(0, found_ ? held_.size() : end);
  return released;
}

std::string StopStrings::flush() { return std::exchange(held_, {}); }

}  // namespace ingot::runtime
