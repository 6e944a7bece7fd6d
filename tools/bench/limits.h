#pragma once

// What the machine could do at best, and what a model asks of it.

#include <cstdint>
#include <optional>

#include "core/thread_pool.h"
#include "runtime/cpu/isa.h"
#include "runtime/model/model_data.h"

namespace ingot::bench {

// Reads a buffer that is larger than the caches.
class MemoryProbe {
 public:
  MemoryProbe();
  // Bytes a second, in the best of several ways to read.
  double bandwidth(ThreadPool& threads) const;

 private:
  Tensor buffer_;
};

// Operations a second, a multiplication and an addition each counting as one, on vectors in
// registers. None for the kernels that have no byte instructions.
std::optional<double> int8_peak(cpu::Isa isa, ThreadPool& threads);

// Of the weights that multiply, and of a cache of `depth` tokens.
double bytes_to_decode(const runtime::ModelData& model, int64_t depth);
// In the linear layers that each token of a long prompt needs. In the last block, those are only
// the ones before attention.
double operations_to_prefill(const runtime::ModelSpec& spec);

}  // namespace ingot::bench
