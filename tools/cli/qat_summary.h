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
#include "tools/report/training_report.h"

namespace ingot::cli {

struct ComparedModels {
  runtime::Model original;
  runtime::Model rounded;
  std::optional<runtime::Model> start;  // Unless that is the rounded one.
  runtime::Model trained;
};

// `source` says where the passages come from, of which there is at least one. Whether QAT ended
// worse than it began is judged by the run's loss.
report::Comparison compare_models(const ComparedModels& models,
                                  std::span<const qat::Passage> held_out, std::string_view source,
                                  const qat::Run& run,
                                  const std::shared_ptr<TrainingBackend>& backend);
Report comparison_table(const report::Comparison& comparison);

// The page of --report, once the curves and the recipe of `state` are added to `page`.
std::string training_page(report::TrainingReport page, const qat::TrainerState& state);

// Empty if the model has no tokenizer.
Report sample_text(const runtime::Model& model, const std::shared_ptr<Backend>& backend);

}  // namespace ingot::cli
