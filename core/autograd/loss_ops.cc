#include <algorithm>
#include <numeric>
#include <vector>

#include "core/autograd/op_support.h"
#include "core/autograd/ops.h"

namespace ingot::ops {
namespace {

// A loss kernel makes the gradient in the same pass over the vocabulary as the loss.
template <class Kernel>
Variable mean_loss(Tape& tape, const Variable& logits, int64_t counted_rows, const Kernel& kernel) {
  const double scale = 1.0 / static_cast<double>(std::max<int64_t>(counted_rows, 1));
  std::vector<float> losses(logits.value().rows());
  Tensor gradient = tape.tracks(logits) ? tape.allocate(logits.value().shape()) : Tensor();
  kernel(RowLosses{losses, gradient ? &gradient : nullptr, static_cast<float>(scale)});
  return record_loss(tape, std::accumulate(losses.begin(), losses.end(), 0.0) * scale, logits,
                     gradient);
}

// Clears a run of rows at a time, since on a device each clearing is a call.
void clear_ignored_rows(std::span<const int32_t> targets, const RowLosses& results) {
  for (int64_t row = 0; row < std::ssize(targets); ++row) {
    const int64_t first = row;
    for (; row < std::ssize(targets) && targets[row] == kIgnoredTarget; ++row)
      results.losses[row] = 0;
    if (row > first && results.gradient != nullptr)
      results.gradient->slice_rows(first, row - first).fill_with_zeros();
  }
}

}  // namespace

Variable cross_entropy(Tape& tape, const Variable& logits, std::span<const int32_t> targets) {
  const Tensor& values = logits.value();
  expect_shape("cross_entropy: the logits", values, {std::ssize(targets), values.columns()});
  for (const int32_t target : targets) {
    require(target >= kIgnoredTarget && target < values.columns(),
            "cross_entropy: no target {} among {} classes", target, values.columns());
  }
  const int64_t counted = values.rows() - std::ranges::count(targets, kIgnoredTarget);
  return mean_loss(tape, logits, counted, [&](const RowLosses& results) {
    tape.backend().cross_entropy(values, targets, results);
  });
}

Variable kl_divergence(Tape& tape, const Variable& logits, const Tensor& reference_logits,
                       std::span<const int32_t> targets) {
  const Tensor& values = logits.value();
  expect_matrix("kl_divergence: the logits", values);
  expect_shape("kl_divergence: the reference", reference_logits, values.shape());
  require(targets.empty() || std::ssize(targets) == values.rows(),
          "kl_divergence: {} targets for {} rows", targets.size(), values.rows());
  const int64_t counted = values.rows() - std::ranges::count(targets, kIgnoredTarget);
  return mean_loss(tape, logits, counted, [&](const RowLosses& results) {
    tape.backend().kl_divergence(values, reference_logits, results);
    clear_ignored_rows(targets, results);
  });
}

}  // namespace ingot::ops
