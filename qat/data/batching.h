#pragma once

// From a data set to the batches of a run.

#include <cstdint>
#include <memory>

#include "ptq/calibration_data.h"
#include "qat/batches.h"
#include "qat/data/dataset.h"

namespace ingot::qat {

struct PackingOptions {
  // A batch has this many pieces, and more while it has at most this many times data.length()
  // inputs.
  int64_t sequences;
  uint64_t seed;
  // Each piece goes to the one that has had the fewest tokens, and its batches hold only its own.
  std::shared_ptr<Communicator> ranks = alone();
  double epochs = 0;  // After this many passes over the data, batches are empty. 0 never ends.
};

// Each pass takes every training piece once, in a new order. A piece is a sequence of its own, so
// it attends only to itself. The targets of prompts and of padding are kIgnoredTarget, and the
// trainer spends nothing on padding. The data must outlive the source.
BatchSource packed_batches(const Dataset& data, const PackingOptions& options);

// How many of those batches are not empty. `options.epochs` is above 0.
int64_t count_batches(const Dataset& data, const PackingOptions& options);

// The inputs of training pieces in a random order, each at most once and at most `longest` long,
// until they have `tokens` in all.
ptq::Windows calibration_windows(const Dataset& data, int64_t tokens, int64_t longest,
                                 uint64_t seed);

// A sequence for each passage, whose targets are its scored tokens.
Batch batch_of(std::span<const ptq::Passage> passages);

}  // namespace ingot::qat
