#pragma once

#include <optional>
#include <string>

#include "qat/run_kinds.h"
#include "qat/trainer.h"

namespace ingot::qat {

// Tells whether training has ruined the model, by its loss on one fixed text, now and before this
// process's first update. Unlike the loss of each step, that does not vary with the data. Every
// rank makes the same calls.
class DivergenceCheck {
 public:
  // Between the first step's gradients and its update. The trainer outlives it.
  DivergenceCheck(Trainer& trainer, MicroBatches fixed_text, Loss loss);

  // If the weights are now ruined: the evidence, for people.
  std::optional<std::string> complaint();

 private:
  Trainer& trainer_;
  bool distils_;
  MicroBatches batches_;
  int64_t first_step_;
  double first_loss_;
};

}  // namespace ingot::qat
