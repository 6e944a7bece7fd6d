#pragma once

// How much the float model's predictions depend on each matrix, from backward passes over the
// calibration text.
//
// The gradient g at a layer's output is that of a random loss whose second moment at the logits is
// the Fisher information, so a small change d in that output costs a KL of E[(g . d)^2] / 2. For
// an error E in the weights and an input x, d = E x. The sum of that over tokens is taken to be a
// product of one factor for the rows and one for the columns.

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/autograd/training_backend.h"
#include "core/cluster/mesh.h"
#include "core/progress.h"
#include "ptq/calibration_data.h"
#include "runtime/model/model_data.h"

namespace ingot::ptq {

struct MatrixCurvature {
  // For a block's layer: what each token should count for in its moments. That is |g|^2 over its
  // mean, plus a half, since one draw of g can miss much of a token's worth.
  std::vector<float> token_weights;
  // For the embedding and the head: the whole factor of the columns. If they are one matrix, the
  // embedding has the sum of both.
  Tensor moment;

  // If costs are measured: an error e in row i and column j adds rows[i] * columns[j] * e^2 to the
  // KL for each token, once GPTQ has made up for what it can. `rows` sums to 1.
  std::vector<float> rows;
  std::vector<float> columns;
  // What rounding the layer's inputs adds to that KL, for each of the options' input grids whose
  // groups divide them. It is 0 for the others.
  std::vector<float> inputs;
};

// By layer name.
using Curvature = std::map<std::string, MatrixCurvature>;

struct CurvatureOptions {
  const std::vector<WindowGroup>& groups;
  bool has_one_table;  // Whether the head and the embedding will be stored as one matrix.
  bool measures_costs;
  bool recomputes_blocks = false;  // It does so anyway for a large model.
  Progress progress;
  std::span<const QuantSpec> input_grids;  // Dynamic ones with groups, if costs are measured.
};

// The ranks share out the groups, and each runs the whole model and gets the whole result.
Curvature measure_curvature(const runtime::ModelData& model, const CurvatureOptions& options,
                            TrainingBackend& backend, const Mesh& mesh);

// What that holds at its peak, for groups of up to `length` and this many tokens in all.
int64_t curvature_memory(const runtime::ModelData& model, int64_t length, int64_t tokens,
                         bool measures_costs, bool recomputes_blocks);

}  // namespace ingot::ptq
