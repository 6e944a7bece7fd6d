#pragma once

// Differentiable operations. Activations are matrices with one row for each token. Every forward
// pass is one call of the shipped Backend, and every operation checks its shapes.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/autograd/tape.h"

namespace ingot::ops {

// input * transpose(weight) + bias. The bias may be absent.
Variable linear(Tape& tape, const Variable& input, const Variable& weight, const Variable& bias);

// Two thin matrices whose product, up * down, is added to a weight: LoRA.
struct Adapters {
  Variable down;  // [rank, inputs]
  Variable up;    // [outputs, rank]
};

// The same product, from `stored` and from the input rounded to `inputs`. Gradients pass straight
// through both roundings, to the input, to `weight`, and to any adapters that `stored` includes.
Variable quantized_linear(Tape& tape, const Variable& input, const Variable& weight,
                          const Variable& bias, const Weight& stored,
                          const std::optional<QuantSpec>& inputs, const Adapters& adapters = {});

// Stands for `packed`, which repack() made of these two, as the weight or the table of an
// operation. That one's gradient passes straight to `latent`, and through the scales to `factors`.
Variable with_learned_scales(Tape& tape, const Variable& latent, const Variable& factors,
                             const PackedMatrix& packed);

// By constant factors, one for each column.
Variable scale_columns(Tape& tape, const Variable& input, const Tensor& factors);

// Stands for `table` with row i of `rows` added to its row ids[i], as the weight or the table of an
// operation whose stored form holds that sum.
Variable with_added_rows(Tape& tape, const Variable& table, const std::vector<int32_t>& ids,
                         const Variable& rows);

// The rows `ids` of `stored`, which is the table's value or its quantized form.
Variable embed(Tape& tape, const Variable& table, const Weight& stored,
               std::span<const int32_t> ids);

// Rounds each row to the grid and back. The gradient passes straight through.
Variable fake_quantize(Tape& tape, const Variable& input, const QuantSpec& spec);

Variable add(Tape& tape, const Variable& left, const Variable& right);

// By a constant.
Variable scale(Tape& tape, const Variable& input, float factor);

// As Backend::soft_cap.
Variable soft_cap(Tape& tape, const Variable& input, float limit);

// A view of the same elements.
Variable reshape(Tape& tape, const Variable& input, const Shape& shape);

// The bias may be absent.
Variable norm(Tape& tape, NormKind kind, float epsilon, const Variable& input, const Variable& gain,
              const Variable& bias);

// activation(input), times `factor` if there is one.
Variable activate(Tape& tape, Activation activation, const Variable& input,
                  const Variable& factor = {});

// `rotations` comes from rotary_rotations().
Variable rotate(Tape& tape, const Variable& heads, int64_t head_size, const Tensor& rotations);

// Causal attention within each sequence. The rows are whole sequences of `lengths`, one after
// another. Keys and values are rounded to `kv_type`, as a cache rounds them. No matrix of scores is
// kept for the backward pass.
Variable attention(Tape& tape, const AttentionShape& shape, const std::vector<int64_t>& lengths,
                   DType kv_type, const Variable& queries, const Variable& keys,
                   const Variable& values);

Variable slice(Tape& tape, const Variable& input, const ColumnSlice& columns);
// As Backend::gate.
Variable gate(Tape& tape, Gating gating, const Variable& values, const Variable& gates);

// In these two the rows are whole sequences too, and each starts from an empty state.

// `weight` is [channels, taps], with at least two taps. The bias may be absent.
Variable convolve(Tape& tape, const std::vector<int64_t>& lengths, const Variable& input,
                  const Variable& weight, const Variable& bias);

// DeltaInputs, and the weight and the bias of the decay.
struct DeltaVariables {
  Variable heads;
  Variable strengths;
  Variable steps;
  Variable log_rates;
  Variable step_biases;
};
Variable delta_rule(Tape& tape, const DeltaShape& shape, const std::vector<int64_t>& lengths,
                    const DeltaVariables& variables);

// Losses in nats, as the mean over rows, on the host. A row whose target is kIgnoredTarget does not
// count. That is all that `kl_divergence` takes from its targets; without any, every row counts.
Variable cross_entropy(Tape& tape, const Variable& logits, std::span<const int32_t> targets);
Variable kl_divergence(Tape& tape, const Variable& logits, const Tensor& reference_logits,
                       std::span<const int32_t> targets = {});

}  // namespace ingot::ops
