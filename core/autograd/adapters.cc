#include "core/autograd/adapters.h"

#include "core/arithmetic.h"
#include "core/quant/weight.h"

namespace ingot {
namespace {

INGOT_VECTORIZED void add_multiple(float factor, const float* __restrict row, int64_t count,
                                   float* __restrict total) {
  for (int64_t i = 0; i < count; ++i) total[i] += factor * row[i];
}

}  // namespace

void merge_adapters(const Tensor& base, const Tensor& up, const Tensor& down, Tensor& merged,
                    ThreadPool& threads) {
  const Weight rows = base;
  threads.for_ranges(base.rows(), base.columns(), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      rows.read_rows(row, 1, merged.row(row));
      for (int64_t i = 0; i < down.rows(); ++i)
        add_multiple(up.row(row)[i], down.row(i), base.columns(), merged.row(row));
    }
  });
}

}  // namespace ingot
