#pragma once

#include "core/tensor.h"
#include "core/thread_pool.h"

namespace ingot {

// merged = base + up * down on the host, for a base of any float type. Each element takes its terms
// in the order of the rank, with a rounding after each product and each sum; a device does the
// same.
void merge_adapters(const Tensor& base, const Tensor& up, const Tensor& down, Tensor& merged,
                    ThreadPool& threads);

}  // namespace ingot
