#pragma once

// From the labels of tokens to those of a text's spans, such as the names in it.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"
#include "runtime/text/added_tokens.h"

namespace ingot::runtime {

struct Span {
  ByteRange bytes;  // Of the text. They are whole characters, with no white space at either end.
  std::string_view label;  // The end of one of the model's labels, after any "B-" or the like.
  float score;             // The mean of its words'.
};

// `scores` is [tokens, labels], and `places` has each token's bytes. A word takes the best label of
// its first token, which is the one that taggers are trained on. Neighbours with one label join,
// unless its prefix parts them: B- begins a span, E- or L- ends one, and S- or U- is a whole one.
// Words labelled O are in none.
std::vector<Span> spans_of(std::string_view text, std::span<const ByteRange> places,
                           const Tensor& scores, std::span<const std::string> labels);

}  // namespace ingot::runtime
