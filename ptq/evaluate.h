#pragma once

// How well models predict a text, and how far they are from a reference.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/autograd/training_backend.h"
#include "core/cluster/mesh.h"
#include "core/progress.h"
#include "runtime/session.h"

namespace ingot::ptq {

// Reads a window from its start, and gives the logits after each token from `first_row` on:
// [tokens - first_row, vocabulary]. A share without the head gives no tensor.
using Predictor = std::function<Tensor(std::span<const int32_t> window, int64_t first_row)>;

Predictor predictor_of(const runtime::Model& model, const runtime::SessionOptions& options);

struct Score {
  int64_t predictions = 0;
  double perplexity = 0;
  // With a reference: the mean of KL(reference, model) in nats over the whole vocabulary, and the
  // share of predictions whose likeliest token is the same.
  std::optional<double> kl;
  std::optional<double> top1_agreement;
};

struct Scores {
  std::vector<Score> models;
  std::optional<Score> reference;
};

// Tokens that a model reads by themselves, such as one record. At least one is scored, and the
// first never is.
struct Passage {
  std::vector<int32_t> tokens;
  std::vector<bool> is_scored;
};

// They need not all be in memory at once.
struct Passages {
  int64_t count = 0;
  std::function<Passage(int64_t index)> at;
};

// Consecutive windows of `length` tokens, the last of which may be short, with all scored that can
// be.
Passages windows_of(std::vector<int32_t> text, int64_t length);

// `reference` may be empty. Fails with kNumeric on a NaN. The mesh's replicas take turns at the
// passages, and all of its ranks get the same scores.
Scores evaluate(std::span<const Predictor> models, const Predictor& reference,
                const Passages& passages, TrainingBackend& backend, const Progress& progress = {},
                const Mesh& mesh = {});
// The same for windows_of(tokens, context). A window of n tokens gives n - 1 predictions.
Scores evaluate(std::span<const Predictor> models, const Predictor& reference,
                std::span<const int32_t> tokens, int64_t context, TrainingBackend& backend,
                const Progress& progress = {}, const Mesh& mesh = {});

}  // namespace ingot::ptq
