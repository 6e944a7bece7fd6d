#pragma once

// What `qat` ends with: float, plain rounding, the start and QAT side by side, and a sample of
// text.

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "core/autograd/training_backend.h"
#include "qat/dataset.h"
#include "qat/run.pb.h"
#include "runtime/model.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

struct ComparedModels {
  runtime::Model original;
  runtime::Model rounded;
  std::optional<runtime::Model> start;  // Unless that is the rounded one.
  runtime::Model trained;
};

// `source` says where the passages come from. It says so if QAT ended worse than it began, by the
// run's loss.
Report compare_models(const ComparedModels& models, std::span<const qat::Passage> held_out,
                      std::string_view source, const qat::Run& run,
                      const std::shared_ptr<TrainingBackend>& backend);

// Empty if the model has no tokenizer.
Report sample_text(const runtime::Model& model, const std::shared_ptr<Backend>& backend);

}  // namespace ingot::cli
