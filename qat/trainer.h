#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/autograd/adamw.h"
#include "core/autograd/tape.h"
#include "qat/batches.h"
#include "qat/language_model.h"
#include "qat/parameter_owners.h"
#include "qat/rates.h"
#include "qat/token_loss.h"

namespace ingot::qat {

// Runs optimizer steps on every parameter of a model.
class Trainer {
 public:
  struct Options {
    int64_t steps;
    float learning_rate;  // The peak of a short warm-up and a cosine.
    // The loss is KL to this model, or cross-entropy if there is none. It outlives the trainer.
    Teacher* teacher = nullptr;
    const AdamW::State* resume_from = nullptr;
    // The peak for learned scales, as a share of each; those of 8-bit grids take a sixteenth of it.
    float scale_learning_rate = kDefaultScaleLearningRate;
    // The peak for weights on a start's grids, as a share of each one's grid step. With 0, they
    // take `learning_rate`.
    float code_learning_rate = 0;
    // The batches of a step. Each counts by its targets, as if they were one large batch.
    int64_t accumulate = 1;
    // Steps that compute in float, before fake quantization begins.
    int64_t quantize_after = 0;
    // Each makes the same calls on a copy of one model, with its own sequences of every batch,
    // which may be none. Losses, norms and token counts are those of them all. Afterwards a copy
    // can be converted, but lacks the latent matrices of the other ranks.
    std::shared_ptr<Communicator> ranks = alone();
    // With a teacher: the loss is KL only on the text that it wrote, and cross-entropy on the rest.
    bool learns_data = false;
    // A larger batch is taken in several passes, for the same gradients in less memory.
    int64_t most_tokens_at_once = INT64_MAX;
    bool has_lean_moments = false;  // As AdamWOptions::is_lean.
  };

  struct Update {
    float learning_rate;
    float gradient_norm;  // Before clipping.
  };

  // The model outlives the trainer. Its parameters move to the back end's device.
  Trainer(LanguageModel& model, BatchSource batches, std::shared_ptr<TrainingBackend> backend,
          const Options& options);
  // For micro-batches that bring their own loss, such as an encoder's. It does not read `teacher`,
  // `learns_data` or `most_tokens_at_once`.
  Trainer(LanguageModel& model, MicroBatchSource batches, std::shared_ptr<TrainingBackend> backend,
          const Options& options);

  // Returns the loss before the update. If the source of batches throws, or the loss or a gradient
  // is not finite, the parameters and the optimizer stay as they were.
  float step();
  // The two halves of step(). Between them, the parameters are known to give a finite loss.
  float compute_gradients();
  Update update();

  // The mean over the batches' targets, always with fake quantization. It changes no parameter.
  double loss_on(std::span<const RaggedBatch> batches, const Progress& progress = {});
  double loss_on(std::span<const MicroBatch> batches, const Progress& progress = {});
  // Stretches or shortens the schedule.
  void set_steps(int64_t steps) { options_.steps = steps; }

  int64_t steps_done() const { return optimizer_.state().steps; }
  // The tokens that this trainer's steps have read. Padding is never read.
  int64_t tokens_done() const { return tokens_done_; }
  // Of the parameters that this rank updates.
  const AdamW::State& optimizer_state() const { return optimizer_.state(); }
  // For a checkpoint: see ParameterOwners::with_whole_state().
  void with_whole_state(const std::filesystem::path& scratch_folder,
                        const std::function<void(const AdamW::State&)>& use) {
    owners_.with_whole_state(optimizer_, scratch_folder, use);
  }

 private:
  bool is_quantizing() const { return steps_done() >= options_.quantize_after; }

  LanguageModel& model_;
  MicroBatchSource batches_;
  Options options_;
  Tape tape_;
  Tape scoring_tape_;
  ParameterOwners owners_;
  GradientBuckets buckets_;
  AdamW optimizer_;
  int64_t tokens_pending_ = 0;
  int64_t tokens_done_ = 0;
};

}  // namespace ingot::qat
