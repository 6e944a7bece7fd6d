#pragma once

#include <functional>
#include <vector>

#include "core/io/json.h"
#include "runtime/text/aligned_text.h"

namespace ingot::runtime {

// The "normalizer" of a WordPiece or Unigram tokenizer: its steps, in order.
class SubwordNormalizer {
 public:
  using Step = std::function<AlignedText(const AlignedText&)>;

  // Refuses by name a step that it lacks.
  explicit SubwordNormalizer(const Json& stage);

  AlignedText apply(AlignedText text) const {
    for (const Step& step : steps_) text = step(text);
    return text;
  }

 private:
  std::vector<Step> steps_;
};

}  // namespace ingot::runtime
