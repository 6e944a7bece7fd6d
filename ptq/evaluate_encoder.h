#pragma once

// Scores encoders on examples: by the task's own measure, and by how near each is to a reference.

#include <optional>
#include <span>
#include <vector>

#include "ptq/encoder_task.h"
#include "ptq/report/figure.h"

namespace ingot::ptq {

struct EncoderScore {
  std::optional<double>
      measure;  // If the task has a goal, and its targets define one. More is better.
  // With a reference, the mean of: 1 - the cosine for embeddings, KL in nats for probabilities, and
  // the squared error for any other outputs.
  std::optional<double> distance;
  std::vector<report::Figure> figures;  // Those two and their kin, for people and for programs.
};

// One score for each of the models, which have the task's head and read as its encoder does. The
// reference may be null, or one of them. Progress is in examples.
std::vector<EncoderScore> evaluate_encoders(std::span<const runtime::Encoder> models,
                                            const runtime::Encoder* reference,
                                            const EncoderTask& task,
                                            std::span<const Example> examples,
                                            const Progress& progress = {});

}  // namespace ingot::ptq
