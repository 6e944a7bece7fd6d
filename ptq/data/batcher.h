#pragma once

// The order in which a seed takes a data set's pieces.

#include <cstdint>
#include <memory>
#include <vector>

#include "core/cluster/communicator.h"
#include "ptq/calibration_data.h"
#include "ptq/data/dataset.h"

namespace ingot::ptq {

struct PackingOptions {
  // A batch has this many pieces, and more while it has at most this many times data.length()
  // inputs.
  int64_t sequences;
  uint64_t seed;
  // Each piece goes to the one that has had the fewest tokens, and its batches hold only its own.
  std::shared_ptr<Communicator> ranks = alone();
  double epochs = 0;  // After this many passes over the data, batches are empty. 0 never ends.
};

// The series of batches that a seed gives. It reads only the data's index, so a resumed run catches
// up quickly. The data must outlive it.
class Batcher {
 public:
  Batcher(const Dataset& data, const PackingOptions& options);

  int64_t batches_done() const { return batches_done_; }
  bool has_ended() const { return left_ == 0; }

  // This rank's pieces of the next batch.
  std::vector<Dataset::Piece> next();

 private:
  Dataset::Piece draw();

  const Dataset* data_;
  PackingOptions options_;
  int64_t pieces_ = 0;  // Those that are not held out.
  int64_t left_ = INT64_MAX;
  int64_t drawn_ = 0;
  int64_t batches_done_ = 0;
  Dataset::Piece waiting_ = {};
  std::vector<int64_t> loads_;  // The tokens that each rank has had.
};

// The inputs of training pieces in a random order, each at most once and at most `longest` long,
// until they have `tokens` in all.
Windows calibration_windows(const Dataset& data, int64_t tokens, int64_t longest, uint64_t seed);

}  // namespace ingot::ptq
