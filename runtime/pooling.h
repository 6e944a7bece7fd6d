#pragma once

// What comes before and after an encoder's dense layers. Both sum in doubles and in order, so their
// bits are the same on every processor.

#include <cstdint>
#include <span>
#include <vector>

#include "core/backend.h"
#include "runtime/model/encoder_spec.h"
#include "runtime/text/framer.h"

namespace ingot::runtime {

// Whole texts as an encoder reads them, one after another.
struct TextBatch {
  std::vector<int32_t> tokens;
  std::vector<int32_t> types;  // For each token.
  std::vector<int64_t> lengths;
  int64_t skipped = 0;  // As pool() takes it.

  bool operator==(const TextBatch&) const = default;
  void add(const FramedText& text);
};

// What each token counts for in any pooling but kMax, of a text whose tokens count from `first` on.
class TokenShares {
 public:
  TokenShares(Pooling pooling, int64_t first, int64_t length);

  double weight(int64_t token) const;
  // Of the weighted sum.
  double divisor() const { return divisor_; }

 private:
  Pooling pooling_;
  int64_t first_;
  int64_t length_;
  double divisor_ = 0;
};

// `states` holds texts of `lengths`, one after another. Returns a new matrix with a row for each
// text, or with Pooling::kNone for each token. The first `skipped` tokens of a text do not count,
// unless that would leave none; then its last one does.
Tensor pool(Pooling pooling, const Tensor& states, std::span<const int64_t> lengths,
            int64_t skipped);

// Of each row, in place.
void finish(Finish kind, Backend& backend, Tensor& rows);

}  // namespace ingot::runtime
