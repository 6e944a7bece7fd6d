#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace ingot::runtime {

// Which texts a generation may write, in the tokens of one vocabulary. Any number of generations
// may share one, across threads too. constraints/guide.h makes them.
class Constraint {
 public:
  // Follows one generation.
  class Matcher {
   public:
    virtual ~Matcher() = default;

    // Gives minus infinity to each token that may not come next. The stop tokens may where the text
    // so far is complete.
    virtual void restrict(std::span<float> logits, std::span<const int32_t> stop_tokens) = 0;
    // Takes a token that may come next, and is no stop token.
    virtual void accept(int32_t token) = 0;
    // Whether the text is complete, and nothing can be added to it.
    virtual bool is_over() = 0;
  };

  virtual ~Constraint() = default;
  virtual std::unique_ptr<Matcher> start() const = 0;
};

}  // namespace ingot::runtime
