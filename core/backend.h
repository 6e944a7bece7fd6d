#pragma once

// The operations of a transformer's forward pass. Inference and training both run on them, which is
// why the two agree bit for bit.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "core/activation.h"
#include "core/kv_layer.h"
#include "core/quant/weight.h"
#include "core/recurrence.h"
#include "core/sampling.h"
#include "core/tensor.h"
#include "core/thread_pool.h"

namespace ingot {

// y = round((round(x * input_scales) * transpose(weight)) + bias), where each rounding is to a grid
// that the layer may have.
//
// Where multiplies_integers() holds, every back end computes the same bits. A row is cut into
// spans, each the shorter of the two grids' groups, and for one output:
//
//   y = 0
//   for each span:  y = fma(float(int32 sum of code products), weight scale * input scale, y)
//     and if the weights are affine, whose codes count up from their lowest:
//                   y = fma(float(int32 sum of input codes) * input scale, weight offset, y)
//   y += (-zero point * input scale) * row sum      if the inputs have a zero point
//   y += bias
struct LinearWeights {
  Weight weight;  // [outputs, inputs]
  Tensor bias;    // f32 [outputs], or none.
  std::optional<QuantSpec> inputs;
  std::optional<QuantSpec> outputs;
  Tensor input_scales;  // f32 [inputs], or none. The weight's columns were divided by them.
  // Asks, even of a float weight, for sums that do not vary with the threads, the other rows or the
  // instruction set.
  bool fixed_order = false;
  std::string name;  // For a back end that watches.
  // Lets the CPU round the inputs to the bf16 of a float weight, where that is faster. The result
  // then varies with the number of rows, by up to a hundredth.
  bool may_round_inputs = false;

  LinearWeights mirrored(Device* device) const;
};

struct Projection {
  const LinearWeights* layer;
  Tensor* output;
};

enum class NormKind : uint8_t { kRms, kLayer };

struct NormWeights {
  NormKind kind = NormKind::kRms;
  float epsilon = 0;
  Tensor gain;  // f32 [width]
  Tensor bias;  // f32 [width], or none.

  NormWeights mirrored(Device* device) const;
};

struct AttentionShape {
  int64_t heads;
  int64_t kv_heads;  // Each serves heads / kv_heads consecutive query heads.
  int64_t head_size;
  int64_t window = 0;  // How many positions a query sees, its own included. Zero is all so far.
  // Only for Backend::attend_within(): a query also sees later positions, with as wide a window.
  bool sees_ahead = false;

  int64_t first_visible(int64_t position) const {
    return window > 0 && position >= window ? position + 1 - window : 0;
  }
  // One past the last position that a query sees, in a text of that length.
  int64_t end_of_visible(int64_t position, int64_t length) const {
    if (!sees_ahead) return position + 1;
    return window > 0 ? position + std::min(window, length - position) : length;
  }
};

// Consecutive rows of a batch that continue one sequence.
struct SequenceRows {
  KvLayer* cache;
  int64_t first_row;
  int64_t rows;
  int64_t first_position;  // The cache holds every earlier position, and has room for these.
  // For a recurrent operation, in place of the cache: what the earlier positions left, in f32. The
  // operation replaces it. At position 0 it may hold anything, and counts as zeros.
  Tensor* state = nullptr;
};

// Whole texts for attention, one after another. Each tensor has a row for each token.
struct TextsToAttend {
  std::span<const int64_t> lengths;
  const Tensor& queries;
  const Tensor& keys;
  const Tensor& values;
  // None, or f32 [heads, 2 * reach + 1]. A head adds entry reach + d to the scaled score of a key
  // that lies d positions after the query, with d held to the reach either way.
  const Tensor& distance_bias;
};

// Activations are f32 matrices with one row for each token. The caller allocates outputs and sees
// to it that shapes agree. Any thread may call any operation.
//
// Apart from products with float weights that do not ask for a fixed order, a row's result depends
// on that row's inputs alone: not on the thread count, nor on the rows around it, nor on which of
// the CPU's instruction sets computes it. The reference and a GPU each have last bits of their own.
//
// A back end with a device() takes tensors from the host too, and then copies them there and back
// for each call. Only caches and states must be on the device.
class Backend {
 public:
  virtual ~Backend() = default;

  // For work on the host that should share the back end's cores.
  virtual ThreadPool& threads() = 0;
  // Where it computes. Null is the host.
  virtual Device* device() { return nullptr; }

  // Calls `operations`, and lets a device run all that they ask of it as one unit.
  virtual void run_together(const std::function<void()>& operations) { operations(); }

  // Copies the rows `ids` of a table.
  virtual void embed(const Weight& table, std::span<const int32_t> ids, Tensor& output) = 0;

  // Applies several layers to one input, which is then quantized only once.
  virtual void linear(const Tensor& input, std::span<const Projection> projections) = 0;
  // The kernel that linear() runs for this layer on `rows` rows.
  virtual std::string kernel_name(const LinearWeights& layer, int64_t rows) = 0;

  // On the CPU, the output may be the input.
  virtual void norm(const NormWeights& weights, const Tensor& input, Tensor& output) = 0;

  // A row of `rotations` holds n cosines and then n sines. They rotate elements i and i + n of each
  // head, in place. Any elements from 2n on stay as they are.
  virtual void rotate(const Tensor& rotations, int64_t head_size, Tensor& heads) = 0;

  // Stores the keys and values, rounded to each cache's type, and then attends causally.
  virtual void attention(const AttentionShape& shape, const Tensor& queries, const Tensor& keys,
                         const Tensor& values, std::span<const SequenceRows> sequences,
                         Tensor& output) = 0;

  // An encoder's attention, which keeps no state and rounds no key or value. A back end that lacks
  // it fails with kUnsupported.
  virtual void attend_within(const AttentionShape& shape, const TextsToAttend& texts,
                             Tensor& output);

  // In these two, rows of the output that belong to no sequence stay as they are.
  //
  // A causal convolution of each channel by itself. The weight is [taps, channels], with the newest
  // input's tap last, and the bias [channels] or none. A state is the taps - 1 latest input rows.
  virtual void convolve(const RecurrentWeights& weights, const Tensor& input,
                        std::span<const SequenceRows> sequences, Tensor& output) = 0;
  // See DeltaShape. The weight and the bias of `decay` have one value for each value head.
  virtual void delta_rule(const DeltaShape& shape, const RecurrentWeights& decay,
                          const DeltaInputs& inputs, std::span<const SequenceRows> sequences,
                          Tensor& output) = 0;

  virtual void slice(const ColumnSlice& columns, const Tensor& input, Tensor& output);
  // Multiplies in place. If there are fewer gates than values, each serves an equal run of them.
  virtual void gate(Gating gating, const Tensor& gates, Tensor& values) = 0;

  // activation(input), times `factor` if there is one. In these two, the output may be an input.
  virtual void activate(Activation activation, const Tensor& input, const Tensor& factor,
                        Tensor& output) = 0;
  virtual void add(const Tensor& left, const Tensor& right, Tensor& output) = 0;
  // Multiplies every element, in place.
  virtual void scale(float factor, Tensor& values);
  // Turns every element x into limit * tanh(x / limit).
  virtual void soft_cap(float limit, Tensor& values) = 0;

  // Applies choose_token() to each row. A device draws from the same distribution, but may map a
  // draw to another token.
  virtual void choose_tokens(const Tensor& logits, const Sampling& sampling,
                             std::span<const double> draws, std::span<int32_t> tokens);

  // Runs of operations that a back end may fuse. Each gives the bits of its steps, which backend.cc
  // spells out. `scratch` has the shape of the step in between; it and any other input that is not
  // const may hold anything afterwards. `rotations` may be no tensor.
  virtual void norm_and_linear(const NormWeights& weights, const Tensor& input, Tensor& scratch,
                               std::span<const Projection> projections);
  virtual void rotate_and_attend(const Tensor& rotations, const AttentionShape& shape,
                                 Tensor& queries, Tensor& keys, const Tensor& values,
                                 std::span<const SequenceRows> sequences, Tensor& output);
  virtual void linear_and_add(const Tensor& input, const LinearWeights& layer, Tensor& scratch,
                              Tensor& total);
  virtual void activate_linear_and_add(Activation activation, Tensor& input, const Tensor& factor,
                                       const LinearWeights& layer, Tensor& scratch, Tensor& total);
};

}  // namespace ingot
