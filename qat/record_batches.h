#pragma once

// From a data set to the batches of a run.

#include <cstdint>
#include <memory>

#include "ptq/data/batcher.h"
#include "ptq/data/dataset.h"
#include "qat/batches.h"

namespace ingot::qat {

using ptq::Dataset;
using ptq::PackingOptions;

// Each pass takes every training piece once, in a new order. A piece is a sequence of its own, so
// it attends only to itself. The targets of prompts and of padding are kIgnoredTarget, and the
// trainer spends nothing on padding. The data must outlive the source.
BatchSource packed_batches(const Dataset& data, const PackingOptions& options);

// How many of those batches are not empty. `options.epochs` is above 0.
int64_t count_batches(const Dataset& data, const PackingOptions& options);

// A sequence for each passage, whose targets are its scored tokens.
Batch batch_of(std::span<const ptq::Passage> passages);

}  // namespace ingot::qat
