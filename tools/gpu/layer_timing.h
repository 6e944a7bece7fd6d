#pragma once

#include "core/backend.h"

namespace ingot::gpu {

struct LayerTimes {
  double microseconds;  // From f32 inputs to f32 outputs, the inputs' rounding included.
  double bf16_microseconds;
};

// Times a layer on a CUDA back end, and cuBLAS on `weight`, which is its float original. With
// `cold`, each call takes another copy of the weights, so that none finds them in a cache.
LayerTimes time_layer(Backend& backend, const LinearWeights& layer, const Tensor& weight,
                      const Tensor& input, bool cold);

}  // namespace ingot::gpu
