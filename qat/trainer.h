#pragma once

#include <cstdint>
#include <memory>

#include "core/autograd/adamw.h"
#include "core/autograd/tape.h"
#include "qat/batches.h"
#include "qat/language_model.h"
#include "qat/teacher.h"

namespace ingot::qat {

inline constexpr float kDefaultScaleLearningRate = 1e-3f;

// Runs optimizer steps on every parameter of a model.
class Trainer {
 public:
  struct Options {
    int64_t steps;
    float learning_rate;  // The peak of a short warm-up and a cosine.
    // The loss is KL to this model, or cross-entropy if there is none. It outlives the trainer.
    Teacher* teacher = nullptr;
    const AdamW::State* resume_from = nullptr;
    // The peak for learned scales, as a share of each scale.
    float scale_learning_rate = kDefaultScaleLearningRate;
  };

  // The model outlives the trainer. Its parameters move to the back end's device.
  Trainer(LanguageModel& model, BatchSource batches, std::shared_ptr<TrainingBackend> backend,
          const Options& options);

  // Returns the batch's loss before the update. If the source of batches throws, or a gradient is
  // not finite, the parameters and the optimizer stay as they were.
  float step();

  int64_t steps_done() const { return optimizer_.state().steps; }
  // The tokens that this trainer's steps have read.
  int64_t tokens_done() const { return tokens_done_; }
  const AdamW::State& optimizer_state() const { return optimizer_.state(); }

 private:
  Variable loss_of(const Batch& batch);

  LanguageModel& model_;
  BatchSource batches_;
  Teacher* teacher_;
  Tape tape_;
  AdamW optimizer_;
  WarmupCosine schedule_;
  int64_t tokens_done_ = 0;
};

// Adam moves a weight by about the learning rate on each step, and a code changes only once its
// weight has crossed part of a grid step. So a good rate follows the size of a model's weights.
float default_learning_rate(LanguageModel& model);

}  // namespace ingot::qat
