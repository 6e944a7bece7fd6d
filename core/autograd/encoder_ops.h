#pragma once

// The operations and the losses that only encoders need. They run on the host.

#include <cstdint>
#include <span>
#include <vector>

#include "core/autograd/tape.h"

namespace ingot::ops {

// As Backend::attend_within. The bias of the scores may be no tensor, and does not train.
Variable attention_within(Tape& tape, const AttentionShape& shape,
                          const std::vector<int64_t>& lengths, const Tensor& distance_bias,
                          const Variable& queries, const Variable& keys, const Variable& values);

// ReLU.
Variable rectify(Tape& tape, const Variable& input);

// Each row, divided by its length.
Variable unit_rows(Tape& tape, const Variable& input);

// The sum over rows of weights[row] * |input - targets|^2.
Variable squared_error(Tape& tape, const Variable& input, const Tensor& targets,
                       std::span<const float> weights);

// The mean over all elements of KL(Bernoulli(target), Bernoulli(sigmoid(logit))), in nats. For
// targets of 0 and 1, that is the binary cross-entropy.
Variable sigmoid_divergence(Tape& tape, const Variable& logits, const Tensor& targets);

// In these two, the rows of `units` have length 1, and `scale` multiplies their cosines.

// CoSENT. Rows 2i and 2i + 1 are a pair with the cosine c[i], and the loss is
// log(1 + the sum of exp(scale * (c[j] - c[i])) wherever scores[i] > scores[j]).
// Only the order of the scores counts, so they may have any range.
Variable cosine_ranking(Tape& tape, const Variable& units, std::span<const float> scores,
                        float scale);

// InfoNCE. Each run of `stride` rows is an anchor, its positive, and any negatives. The loss is the
// mean cross-entropy of finding an anchor's positive among all the rows that are no anchors.
// Rows with one `identity` are copies of one text. A copy of an anchor or of its positive is no
// negative for it, nor is the positive of another copy of the anchor.
Variable contrastive(Tape& tape, const Variable& units, int64_t stride,
                     std::span<const int64_t> identities, float scale);

}  // namespace ingot::ops
