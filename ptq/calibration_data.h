#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace ingot::ptq {

// Sequences to calibrate on. Each has its own length, so none holds padding.
using Windows = std::vector<std::vector<int32_t>>;

int64_t count_tokens(const Windows& windows);

// Windows that are run in one pass, one after another.
struct WindowGroup {
  std::vector<int32_t> tokens;
  std::vector<int64_t> lengths;
  std::vector<int32_t> types;  // Of each token, for an encoder. If empty, all are 0.
};

// Consecutive runs of windows, each with at most `most_tokens` or with a single window.
// `types` is empty, or has the shape of `windows`.
std::vector<WindowGroup> grouped(const Windows& windows, int64_t most_tokens,
                                 const Windows& types = {});

// Up to `count` windows of `length` tokens that do not overlap, spread evenly over the text. A text
// that has fewer is used whole.
Windows cut_windows(std::span<const int32_t> tokens, int64_t count, int64_t length);
// Where those lie in a text of `total` tokens: the first token of each, and its length.
std::vector<std::pair<int64_t, int64_t>> window_places(int64_t total, int64_t count,
                                                       int64_t length);

// From a batch as Hugging Face's tokenizers pad it, on either side. Fails if it is all padding.
Windows without_padding(const Windows& padded, const std::vector<std::vector<uint8_t>>& masks);

}  // namespace ingot::ptq
