#pragma once

// The two ends of quantization-aware training.

#include "core/quant/scheme.h"
#include "core/thread_pool.h"
#include "qat/language_model.h"
#include "runtime/model.h"
#include "runtime/network.h"

namespace ingot::qat {

// Replaces every Linear and Embedding with its fake-quant form, over the same parameters. Each
// step fits the scales to the weights anew, as plain rounding does.
void prepare(LanguageModel& model, const Scheme& scheme);
// The same for a network of your own. Its embeddings take the grid of the scheme's head.
void prepare(Module& network, const Scheme& scheme);

enum class Trained : uint8_t {
  kAll,
  kScales,  // With the norms, biases and learned positions. No code changes.
};

// Where in its grid step each weight of a start begins.
enum class Latents : uint8_t {
  // For distilling: only a steady gradient changes a code that calibration chose.
  kCentred,
  // For learning something new, and for LoRA: codes change in proportion to the steps.
  kSpread,
};

// To go on from the result of any post-training method and recipe:
//
//   LanguageModel model(latents_of(start));
//   prepare(model, start);
//
// The model then converts to `start`, until it is trained. Weights' scales are learned where each
// group has a float one. Other scales, offsets and the activations' grids stay as they are.
runtime::ModelData latents_of(const runtime::ModelData& start, Latents place = Latents::kCentred);
void prepare(LanguageModel& model, const runtime::ModelData& start,
             Trained trained = Trained::kAll);

// The model to ship. It takes the very packed weights that the prepared model computes with, and
// so gives the same logits, bit for bit. Further training leaves it unchanged.
runtime::Model convert(LanguageModel& model, ThreadPool& threads);
runtime::Network convert(Module& network, ThreadPool& threads);

}  // namespace ingot::qat
