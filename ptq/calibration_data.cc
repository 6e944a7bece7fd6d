#include "ptq/calibration_data.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot::ptq {
namespace {

bool have_same_shape(const auto& lists, const auto& others) {
  return std::ranges::equal(lists, others, [](auto& a, auto& b) { return a.size() == b.size(); });
}

}  // namespace

int64_t count_tokens(const Windows& windows) {
  int64_t tokens = 0;
  for (const std::vector<int32_t>& window : windows) tokens += std::ssize(window);
  return tokens;
}

std::vector<WindowGroup> grouped(const Windows& windows, int64_t most_tokens,
                                 const Windows& types) {
  require(types.empty() || have_same_shape(windows, types), "each token needs a type");
  std::vector<WindowGroup> groups;
  for (size_t i = 0; i < windows.size(); ++i) {
    const std::vector<int32_t>& window = windows[i];
    require(!window.empty(), "a window to calibrate on has no tokens");
    if (groups.empty() || std::ssize(groups.back().tokens) + std::ssize(window) > most_tokens)
      groups.emplace_back();
    groups.back().tokens.insert(groups.back().tokens.end(), window.begin(), window.end());
    groups.back().lengths.push_back(std::ssize(window));
    if (!types.empty()) std::ranges::copy(types[i], std::back_inserter(groups.back().types));
  }
  return groups;
}

std::vector<std::pair<int64_t, int64_t>> window_places(int64_t total, int64_t count,
                                                       int64_t length) {
  require(count >= 1 && length >= 1, "calibration cannot take {} windows of {} tokens", count,
          length);
  const int64_t stride = std::max(length, total / count);
  std::vector<std::pair<int64_t, int64_t>> places;
  for (int64_t i = 0; i < std::min(count, ceil_div(total, length)); ++i)
    places.emplace_back(i * stride, std::min(length, total - i * stride));
  return places;
}

Windows cut_windows(std::span<const int32_t> tokens, int64_t count, int64_t length) {
  Windows windows;
  for (const auto& [first, size] : window_places(std::ssize(tokens), count, length))
    windows.emplace_back(tokens.begin() + first, tokens.begin() + first + size);
  return windows;
}

Windows without_padding(const Windows& padded, const std::vector<std::vector<uint8_t>>& masks) {
  require(have_same_shape(padded, masks), "each token needs an entry in the mask");
  Windows windows;
  for (size_t i = 0; i < padded.size(); ++i) {
    std::vector<int32_t> window;
    for (size_t at = 0; at < padded[i].size(); ++at) {
      if (masks[i][at] != 0) window.push_back(padded[i][at]);
    }
    if (!window.empty()) windows.push_back(std::move(window));
  }
  require(!windows.empty(), "the calibration batch is all padding");
  return windows;
}

}  // namespace ingot::ptq
