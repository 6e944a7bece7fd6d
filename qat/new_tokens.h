#pragma once

// Tokens that a model has never been trained on, such as a base model's end of turn.
//
// Their rows in the embedding and the head are noise, zeros, or copies of one another. A fine-tune
// moves a weight by a few percent, and LoRA leaves these two matrices alone, so the model would
// never come to write such a token. Their rows therefore train apart, at a rate that can remake
// them.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/autograd/training_backend.h"
#include "ptq/data/dataset.h"
#include "qat/language_model.h"
#include "runtime/model.h"

namespace ingot::qat {

// The added tokens in the data that the float model does not expect at any of their first places.
std::vector<int32_t> find_new_tokens(const runtime::Model& model, const ptq::Dataset& data,
                                     const std::shared_ptr<TrainingBackend>& backend);

// Lets those rows of a prepared model train, whatever else is frozen. Call it after any add_lora().
void train_new_tokens(LanguageModel& prepared, std::span<const int32_t> tokens);

// A start's grids stay as they are, and those of a row of zeros hold nothing else. This gives the
// tokens' rows grids at least as wide as a typical row's.
void widen_grids_of(std::span<const int32_t> tokens, runtime::ModelData& start,
                    ThreadPool& threads);

}  // namespace ingot::qat
