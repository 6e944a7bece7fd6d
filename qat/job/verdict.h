#pragma once

// What `qat` ends with: float, plain rounding, the start and QAT side by side, their answers,
// what was forgotten, and a sample of text.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/autograd/training_backend.h"
#include "ptq/data/dataset.h"
#include "ptq/job/job.h"
#include "qat/answers.h"
#include "qat/run.pb.h"
#include "qat/training_report.h"
#include "runtime/model.h"

namespace ingot::qat {

struct ComparedModels {
  runtime::Model original;
  runtime::Model rounded;
  std::optional<runtime::Model> start;  // Unless that is the rounded one.
  runtime::Model trained;
  int64_t file_bytes;  // Of the output. The other quantized ones would make files of this size too.
};

struct HeldOut {
  ptq::TestSet test;
  std::string source;          // For people: where that comes from.
  ptq::Passages general_text;  // For a run that learns data: text that the float model wrote.

  // Roughly how many tokens a stage could take in the time that the closing table does. One
  // scored token costs `each` of those.
  double closing_tokens(double each) const;
};

// There is at least one passage. Whether QAT ended worse than it began is judged by the run's loss.
report::Comparison compare_models(const ComparedModels& models, const HeldOut& held_out,
                                  const Run& run, const std::shared_ptr<TrainingBackend>& backend,
                                  const ptq::Job& job);

// Whether `trained` is further from the teacher than `start` is, on the first few thousand tokens
// of the held-out text. It cannot be stopped.
bool is_further_than(const runtime::Model& start, const runtime::Model& trained,
                     const runtime::Model& teacher, const HeldOut& held_out,
                     const std::shared_ptr<TrainingBackend>& backend);

// Wrong answers show the most, so they come first, as far as there are any. `before` holds the
// float model's answers to the same questions, if it was asked.
std::vector<report::AnswerSample> samples_of(const ptq::Passages& questions,
                                             const runtime::Tokenizer& tokenizer,
                                             const Answers& answers, const Answers& before = {});

// The page of --report, once the curves and the recipe of `state` are added to `page`.
std::string training_page(report::TrainingReport page, const TrainerState& state);

// Empty if the model has no tokenizer.
std::string sample_text(const runtime::Model& model, const std::shared_ptr<Backend>& backend);

}  // namespace ingot::qat
