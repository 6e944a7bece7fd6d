#include "core/hadamard.h"

#include <cmath>

namespace ingot {

void hadamard_rows(Tensor& rows, ThreadPool& threads) {
  const int64_t size = rows.columns();
  const float scale = 1 / std::sqrt(static_cast<float>(size));
  threads.for_each(rows.rows(), [&](int64_t index) {
    float* row = rows.row(index);
    for (int64_t half = 1; half < size; half *= 2) {
      for (float* low = row; low < row + size; low += 2 * half) {
        for (int64_t i = 0; i < half; ++i) {
          const float difference = low[i] - low[half + i];
          low[i] += low[half + i];
          low[half + i] = difference;
        }
      }
    }
    for (int64_t i = 0; i < size; ++i) row[i] *= scale;
  });
}

}  // namespace ingot
