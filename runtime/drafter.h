#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/stopwatch.h"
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
  // The pass that checked those has given these tokens.
  void learn(std::span<const int32_t> tokens);

 private:
  void look_up(std::span<const int32_t> text, int64_t most);
  void draft(std::span<const int32_t> text, int64_t most);

  Speculation options_;
  int64_t vocabulary_;
  std::vector<int32_t> guesses_;
  GuessCosts costs_;
  DraftPolicy policy_;

  // Of the draft's latest round.
  struct Round {
    int64_t checked;  // The first of guesses_.
    double drafting_cost;
    Stopwatch pass;
  };
  std::optional<Round> round_;
};

}  // namespace ingot::runtime
