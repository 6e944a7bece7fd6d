#include "runtime/cpu/attention_plan.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kMostRowsPerTask = 24;
// The kernels take queries in fours, or in multiples of that.
constexpr int64_t kRowStep = 4;
constexpr int64_t kMostSplitRows = 8;
constexpr int64_t kHeadsPerThread = 4;
constexpr int64_t kRowTasksPerThread = 12;

}  // namespace

AttentionPlan::AttentionPlan(int64_t heads, int64_t rows, int64_t segments, int threads) {
  const bool starves = threads > 1 && heads < kHeadsPerThread * threads;
  if (rows > (starves ? kMostSplitRows : kMostRowsPerTask)) {
    const int64_t even = heads * rows / (kRowTasksPerThread * threads) / kRowStep * kRowStep;
    cut = Cut::kRows;
    rows_per_task = std::clamp(even, kRowStep, kMostRowsPerTask);
    parts = ceil_div(rows, rows_per_task);
  } else if (starves && segments > 1) {
    cut = Cut::kSegments;
    parts = segments;
  }
}

}  // namespace ingot::cpu
