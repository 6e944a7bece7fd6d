#pragma once

// The Cholesky factor of a layer's damped second moment of inputs.

#include <cstdint>
#include <vector>

#include "core/tensor.h"
#include "core/thread_pool.h"

namespace ingot::ptq {

class InputFactor {
 public:
  // Orders the inputs from the quietest to the busiest, and keeps each `run` of neighbouring ones
  // together. The moment is a sum over `tokens`, which may be 0 for one that is exact. Fails with
  // kNumeric if it is far from positive.
  InputFactor(const Tensor& second_moment, int64_t tokens, int64_t run, ThreadPool& threads);

  // The input at each place.
  const std::vector<int64_t>& order() const { return order_; }
  // [inputs, inputs], in that order. Above the diagonal it holds junk.
  const Tensor& lower() const { return lower_; }
  // R, where R R' is the damped moment. Its rows are in the inputs' own order.
  Tensor root() const;
  // For each input, in their own order: what its squared error costs once the inputs at earlier
  // places have made up for it.
  std::vector<float> importance() const;
  // X, where X times the damped moment is `product`. Both are [rows, inputs], in the inputs' own
  // order.
  Tensor solved(const Tensor& product, ThreadPool& threads) const;

 private:
  bool factorize(ThreadPool& threads);

  std::vector<int64_t> order_;
  Tensor lower_;
};

}  // namespace ingot::ptq
