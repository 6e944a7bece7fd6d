#pragma once

// A checkpoint is a folder with one file, so that it is replaced all at once. That file holds the
// prepared model's latent weights, the optimizer's moments and a TrainerState.

#include <filesystem>

#include "core/autograd/adamw.h"
#include "core/progress.h"
#include "qat/language_model.h"
#include "qat/run.pb.h"

namespace ingot::qat {

struct Checkpoint {
  LanguageModel model;  // Prepared.
  AdamW::State optimizer;
  TrainerState state;
};

// Fails on a recipe that asks for more than a preset.
Scheme scheme_to_train(const ptq::Recipe& recipe);

std::filesystem::path checkpoint_file(const std::filesystem::path& folder);
bool is_checkpoint(const std::filesystem::path& folder);

// Fails now if a checkpoint of this model could not be written there.
void check_checkpoint_writable(const std::filesystem::path& folder, LanguageModel& model);

// The model must have been prepared with the scheme of state.run().recipe().
void write_checkpoint(const std::filesystem::path& folder, LanguageModel& model,
                      const AdamW::State& optimizer, const TrainerState& state,
                      const Progress& progress = {});

// Checks every tensor against its checksum.
Checkpoint read_checkpoint(const std::filesystem::path& folder);

}  // namespace ingot::qat
