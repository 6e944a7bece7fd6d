#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/draft_policy.h"
#include "runtime/generation.h"

namespace ingot::runtime {

// Makes the guesses of one generation. A wrong one costs time, so it makes few where it is unsure.
class Drafter {
 public:
  // Fails if the options do not suit that session.
  Drafter(const Speculation& options, const Session& target);

  // At most `most` tokens that may follow `text`. They last until the next call.
  std::span<const int32_t> guess(std::span<const int32_t> text, int64_t most);
  // Says how many of those were right.
  void learn(int64_t right) { policy_.learn(right); }

 private:
  void look_up(std::span<const int32_t> text, int64_t most);
  void draft(std::span<const int32_t> text, int64_t most);

  Speculation options_;
  int64_t vocabulary_;
  std::vector<int32_t> guesses_;
  DraftPolicy policy_;
};

}  // namespace ingot::runtime
