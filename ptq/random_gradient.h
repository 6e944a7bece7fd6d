#pragma once

#include "core/random.h"
#include "core/tensor.h"
#include "core/thread_pool.h"
#include "runtime/model/spec.h"

namespace ingot::ptq {

// Turns each row of a model's logits into a random g, such that a small change d in that row costs
// E[(g . d)^2] / 2. The cost is a KL where the logits become probabilities, 1 - the cosine for an
// embedding, and otherwise half the squared error.
void to_random_gradient(const runtime::ModelSpec& spec, Tensor& logits, Random random,
                        ThreadPool& threads);

}  // namespace ingot::ptq
