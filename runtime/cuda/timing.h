#pragma once

// For benchmarks. The Device is a CUDA back end's.

#include <cstdint>
#include <functional>
#include <string>

#include "core/device.h"

namespace ingot::cuda {

// The median time of one of `count` calls, by the GPU's clock, where all of them are one graph. So
// they follow each other as the layers of a decode step do. Their tensors must be on the device.
double microseconds_each(Device& device, int64_t count,
                         const std::function<void(int64_t index)>& call);

// cuBLAS alone, with no conversion or bias: output = input * transpose(weight), all bf16 on the
// device.
void cublas_bf16_product(Device& device, const Tensor& input, const Tensor& weight, Tensor& output);

std::string name_of(Device& device);

}  // namespace ingot::cuda
