#include "runtime/cuda/recurrence.h"

#include <vector>

#include "runtime/cuda/kernels/recurrence.h"
#include "runtime/cuda/operands.h"

namespace ingot::cuda {
namespace {

static_assert(kColumnThreads == DeltaShape::kStrip);

// Those that have rows.
std::vector<RecurrentSequence> describe_states(const Gpu& gpu,
                                               std::span<const SequenceRows> sequences) {
  std::vector<RecurrentSequence> described;
  for (const SequenceRows& sequence : sequences) {
    require(sequence.state->device() == &gpu, "a state must be on the back end's device");
    if (sequence.rows == 0) continue;
    described.push_back({static_cast<float*>(sequence.state->address()),
                         static_cast<int>(sequence.first_row), static_cast<int>(sequence.rows),
                         sequence.first_position == 0});
  }
  return described;
}

Geometry over(const Tensor& result) {
  return {{ceil_div(result.size(), kColumnThreads)}, kColumnThreads};
}

}  // namespace

void convolve(Gpu& gpu, const RecurrentWeights& weights, const Tensor& input,
              std::span<const SequenceRows> sequences, Tensor& output) {
  const std::vector<RecurrentSequence> described = describe_states(gpu, sequences);
  if (described.empty()) return;
  Operands::of(gpu, [&](Operands& operands) {
    gpu.launch(convolve_kernel(),
               {{std::ssize(described), ceil_div(input.columns(), kColumnThreads)}, kColumnThreads},
               {gpu.constants<RecurrentSequence>(described), operands.in(weights.weight),
                operands.in(weights.bias), static_cast<int>(weights.weight.rows()),
                static_cast<int>(input.columns()), operands.in(input), operands.in_out(output)});
  });
}

void delta_rule(Gpu& gpu, const DeltaShape& shape, const RecurrentWeights& decay,
                const DeltaInputs& inputs, std::span<const SequenceRows> sequences,
                Tensor& output) {
  const std::vector<RecurrentSequence> described = describe_states(gpu, sequences);
  if (described.empty()) return;
  Operands::of(gpu, [&](Operands& operands) {
    gpu.launch(delta_rule_kernel(),
               {{std::ssize(described), shape.value_heads, shape.strips()}, kColumnThreads},
               {gpu.constants<RecurrentSequence>(described), static_cast<int>(shape.key_heads),
                static_cast<int>(shape.value_heads), static_cast<int>(shape.key_size),
                static_cast<int>(shape.value_size), DeltaShape::kEpsilon, operands.in(decay.weight),
                operands.in(decay.bias), operands.in(inputs.heads), operands.in(inputs.strengths),
                operands.in(inputs.steps), operands.in_out(output)});
  });
}

void slice(Gpu& gpu, const ColumnSlice& columns, const Tensor& input, Tensor& output) {
  Operands::of(gpu, [&](Operands& operands) {
    gpu.launch(slice_kernel(), over(output),
               {operands.in(input) + columns.first, columns.count, columns.period,
                operands.out(output), output.size()});
  });
}

void gate(Gpu& gpu, Gating gating, const Tensor& gates, Tensor& values) {
  Operands::of(gpu, [&](Operands& operands) {
    gpu.launch(gate_kernel(), over(values),
               {operands.in(gates), gating == Gating::kSigmoid, values.size() / gates.size(),
                operands.in_out(values), values.size()});
  });
}

}  // namespace ingot::cuda
