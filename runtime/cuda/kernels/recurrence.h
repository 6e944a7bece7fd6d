#pragma once

// The operations of core/recurrence.h. A thread keeps one column of a state, and walks its
// sequence's rows in order, so a prompt and single steps get the same bits.

#include <cstdint>

#include "runtime/cuda/kernels/kernel.h"

namespace ingot::cuda {

inline constexpr int kColumnThreads = 64;

// A SequenceRows with rows.
struct RecurrentSequence {
  float* state;
  int first_row;
  int rows;
  bool is_new;  // Its state counts as zeros.
};

// The grid is (sequences, channels / kColumnThreads).
struct Convolve {
  const RecurrentSequence* sequences;
  const float* weight;
  const float* bias;  // May be null.
  int taps;
  int channels;
  const float* input;
  float* output;
};
Kernel<Convolve> convolve_kernel();

// The grid is (sequences, value heads, a head's strips), and a strip is kColumnThreads wide.
struct DeltaRule {
  const RecurrentSequence* sequences;
  int key_heads;
  int value_heads;
  int key_size;
  int value_size;
  float epsilon;
  const float* log_rates;
  const float* step_biases;
  const float* heads;
  const float* strengths;
  const float* steps;
  float* output;
};
Kernel<DeltaRule> delta_rule_kernel();

// In these two a thread takes one element of the result, in blocks of kColumnThreads.

struct Slice {
  const float* input;  // At the first column that is taken.
  int64_t taken;
  int64_t period;
  float* output;
  int64_t count;
};
Kernel<Slice> slice_kernel();

struct Gate {
  const float* gates;
  bool has_sigmoid;
  int64_t run;  // How many values share a gate.
  float* values;
  int64_t count;
};
Kernel<Gate> gate_kernel();

}  // namespace ingot::cuda
