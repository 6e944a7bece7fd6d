#pragma once

// What `qat` ends with: float, plain rounding and QAT side by side, and a sample of text.

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "core/autograd/training_backend.h"
#include "qat/dataset.h"
#include "runtime/model.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

struct ComparedModels {
  runtime::Model original;
  runtime::Model rounded;
  runtime::Model trained;
};

// `source` says where the passages come from.
Report compare_models(const ComparedModels& models, std::span<const qat::Passage> held_out,
                      std::string_view source, int64_t context,
                      const std::shared_ptr<TrainingBackend>& backend);

// Empty if the model has no tokenizer.
Report sample_text(const runtime::Model& model, const std::shared_ptr<Backend>& backend);

}  // namespace ingot::cli
