#pragma once

// A checkpoint is a folder with one file, so that it is replaced all at once. That file holds the
// prepared model's latent weights, the optimizer's moments and a TrainerState; and the quantized
// model that it started from, with its learned scales, if it has one; and any adapters.
// Before the steps, it holds a BlockCheckpoint instead.

#include <filesystem>
#include <optional>
#include <variant>

#include "core/autograd/adamw.h"
#include "core/progress.h"
#include "ptq/calibration_data.h"
#include "ptq/checkpoint_folder.h"
#include "qat/language_model.h"
#include "qat/run.pb.h"
#include "qat/run_kinds.h"
#include "runtime/model.h"

namespace ingot::qat {

struct Checkpoint {
  LanguageModel model;  // Prepared.
  AdamW::State optimizer;
  TrainerState state;
};

// A run that distils blocks, before any step.
struct BlockCheckpoint {
  runtime::ModelData student;  // The blocks that are not done yet are plainly rounded.
  ptq::Windows windows;        // The text for those.
  TrainerState state;
};

// Each fails on a name that it does not know. A run that has none has the default.
Loss loss_of(const Run& run);
Train train_of(const Run& run);

// Prepares a model for a run. It goes on from `start`, the result of the run's recipe, and
// `latents` are then that start or a checkpoint's. There must be one if needs_start() holds.
bool needs_start(const Run& run);
LanguageModel prepared_for(const Run& run, const runtime::ModelData& latents,
                           const std::optional<runtime::ModelData>& start);

// The model to ship: convert()'s, with the run so far in its origin.
runtime::Model result_of(Checkpoint& checkpoint, ThreadPool& threads);
runtime::Model result_of(const BlockCheckpoint& checkpoint);

using ptq::checkpoint_file;
using ptq::is_checkpoint;

// Fails now if a checkpoint of a run that makes a model like `quantized` could not be written
// there. With `replaces_own`, the folder holds one of this run already.
void check_checkpoint_writable(const std::filesystem::path& folder, const Run& run,
                               const runtime::ModelData& quantized, int ranks, bool replaces_own);

// The model must have been prepared for state.run().
void write_checkpoint(const std::filesystem::path& folder, LanguageModel& model,
                      const AdamW::State& optimizer, const TrainerState& state,
                      const Progress& progress = {});

void write_checkpoint(const std::filesystem::path& folder, const BlockCheckpoint& checkpoint,
                      const Progress& progress = {});

// Each checks every tensor against its checksum. The second prepares a BlockCheckpoint's student
// for steps.
std::variant<BlockCheckpoint, Checkpoint> read_any_checkpoint(const std::filesystem::path& folder);
Checkpoint read_checkpoint(const std::filesystem::path& folder);

}  // namespace ingot::qat
