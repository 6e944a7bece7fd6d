#pragma once

#include <cstdint>

#include "ptq/plan.h"
#include "runtime/model/model_data.h"
#include "runtime/split.h"

namespace ingot::ptq {

struct CalibrationSize {
  int64_t windows = 0;
  int64_t length = 0;              // Of the longest.
  bool keeps_statistics = false;   // Of every layer, and not only of the current group.
  bool measures_costs = false;     // To choose a mix by.
  bool recomputes_blocks = false;  // As in QuantizeOptions.
};

// Whether quantize_model() weighs tokens. A model that has no gradients counts them alike.
bool needs_curvature(const runtime::ModelData& model, const Plan& plan);

// The bytes of the result, which a stage holds until all are done.
runtime::StageCosts stage_costs(const runtime::ModelData& model, const Plan& plan);

// A bound on the resident memory of quantize_model, in the rank that has `split` if there is one:
// the model's unmapped parts, the result, the windows' residual streams, and the working memory of
// the largest group of layers, mapped weights included.
int64_t memory_needed(const runtime::ModelData& model, const Plan& plan,
                      const CalibrationSize& size, int threads,
                      const runtime::Split* split = nullptr);

// The same bound for having the whole float model write such windows.
int64_t writing_memory(const runtime::ModelData& model, const CalibrationSize& size, int threads);

// What scoring a model against a reference takes beside the two, on passages of this length.
int64_t scoring_memory(const runtime::ModelData& model, int64_t length);

// What the process takes before any weight is read: code, the tokenizer, and the
// parameters that are not mapped.
int64_t base_memory(const runtime::ModelData& model);
// What parsing the tokenizer takes for a moment, in opening the model or in exporting it.
int64_t parsing_memory(const runtime::ModelData& model);

// The bytes of the result's parameters.
int64_t result_bytes(const runtime::ModelData& model, const Plan& plan);

}  // namespace ingot::ptq
