#include "ptq/taped_pooling.h"

#include <algorithm>

namespace ingot::ptq {
namespace {

using runtime::Pooling;

// Each column's gradient goes to the first token from `first` on that has its largest value.
void spread_to_largest(const Tensor& states, int64_t first, const float* gradient, Tensor result) {
  for (int64_t column = 0; column < states.columns(); ++column) {
    int64_t best = first;
    for (int64_t token = first + 1; token < states.rows(); ++token) {
      if (states.row(token)[column] > states.row(best)[column]) best = token;
    }
    result.row(best)[column] = gradient[column];
  }
}

void spread_by_shares(Pooling pooling, int64_t first, const float* gradient, Tensor result) {
  const runtime::TokenShares shares(pooling, first, result.rows());
  for (int64_t token = first; token < result.rows(); ++token) {
    const auto share = static_cast<float>(shares.weight(token) / shares.divisor());
    std::transform(gradient, gradient + result.columns(), result.row(token),
                   [=](float value) { return share * value; });
  }
}

}  // namespace

Variable taped_pool(Tape& tape, Pooling pooling, const Variable& states,
                    const std::vector<int64_t>& lengths, int64_t skipped) {
  if (pooling == Pooling::kNone) return states;
  const auto backward = [=](Tape& on, const Tensor& gradient) {
    Tensor spread = on.allocate(states.value().shape());
    spread.fill_with_zeros();
    for (int64_t text = 0, row = 0; const int64_t length : lengths) {
      const int64_t first = std::min(skipped, length - 1);
      if (pooling == Pooling::kMax) {
        spread_to_largest(states.value().slice_rows(row, length), first, gradient.row(text),
                          spread.slice_rows(row, length));
      } else {
        spread_by_shares(pooling, first, gradient.row(text), spread.slice_rows(row, length));
      }
      ++text;
      row += length;
    }
    on.accumulate(states, spread);
  };
  return tape.record(runtime::pool(pooling, states.value(), lengths, skipped), {states}, backward);
}

}  // namespace ingot::ptq
