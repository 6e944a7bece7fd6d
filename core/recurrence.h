#pragma once

// What the operations of hybrid models take: those that carry a state of a fixed size from token to
// token, in place of attention's growing cache, and the gates around them.

#include <cstdint>

#include "core/arithmetic.h"
#include "core/device.h"
#include "core/tensor.h"

namespace ingot {

// Of each `period` columns, the `count` from `first` on.
struct ColumnSlice {
  int64_t first;
  int64_t count;
  int64_t period;
};

// What a gate goes through before it multiplies.
enum class Gating : uint8_t { kPlain, kSigmoid };

// The few parameters of a recurrent operation. Both are f32, and the operation gives their shapes.
struct RecurrentWeights {
  Tensor weight;
  Tensor bias;

  RecurrentWeights mirrored(Device* device) const {
    return {ingot::mirrored(weight, device), ingot::mirrored(bias, device)};
  }
};

// The gated delta rule. Each value head has a state S of key_size x value_size, and for each token:
//
//   q, k = the query and the key, each over sqrt(its sum of squares + kEpsilon)
//   S *= exp(-exp(weight) * softplus(step + bias))
//   S += sigmoid(strength) * k * transpose(v - transpose(S) * k)
//   output = transpose(S) * q / sqrt(key_size)
struct DeltaShape {
  static constexpr float kEpsilon = 1e-6f;
  // A state is stored in strips of this many columns, so that one stays in the first-level cache.
  static constexpr int64_t kStrip = 64;

  int64_t key_heads = 0;  // Each serves group() consecutive value heads.
  int64_t value_heads = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;

  bool operator==(const DeltaShape&) const = default;
  int64_t group() const { return value_heads / key_heads; }
  int64_t strips() const { return ceil_div(value_size, kStrip); }
  Shape state_shape() const { return {value_heads * strips(), key_size, kStrip}; }

  // Where a value head's parts start in a row of DeltaInputs::heads.
  int64_t query_column(int64_t head) const { return head / group() * key_size; }
  int64_t key_column(int64_t head) const { return key_heads * key_size + query_column(head); }
  int64_t value_column(int64_t head) const { return 2 * key_heads * key_size + head * value_size; }
  int64_t input_width() const { return value_column(value_heads); }
  int64_t output_width() const { return value_heads * value_size; }
};

// Each has a row for each token.
struct DeltaInputs {
  const Tensor& heads;      // All the queries, then the keys, and then the values.
  const Tensor& strengths;  // One for each value head, as are the steps.
  const Tensor& steps;
};

}  // namespace ingot
