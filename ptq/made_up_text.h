#pragma once

// Text for an encoder that has no data. It cannot write any, so words are drawn from its
// vocabulary.

#include <string>
#include <vector>

#include "core/random.h"
#include "ptq/data/examples.h"
#include "runtime/model.h"

namespace ingot::ptq {

// Trainers of tokenizers list common tokens first, so a token's chance falls with its place, by
// Zipf's law. That gives the mix of small words and rare ones that real text has, without its
// order.
class MadeUpText {
 public:
  // The model is an encoder with a tokenizer.
  explicit MadeUpText(const runtime::Model& model);

  // A text of a few words up to a paragraph; for a reranker, a query and such a text.
  Example example(Random& random) const;

 private:
  std::vector<size_t> draw(Random& random, double fewest, double most,
                           const std::vector<size_t>& topic) const;
  std::string spelled(const std::vector<size_t>& drawn, Random& random) const;

  std::vector<std::string> pieces_;  // Those that begin a word begin with a space.
  std::vector<double> sums_;         // Of the chances up to each piece.
  bool makes_pairs_;
};

}  // namespace ingot::ptq
