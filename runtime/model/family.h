#pragma once

// A family turns a Hugging Face model into the one transformer.

#include <string>

#include "core/tensor.h"
#include "runtime/model/config.h"
#include "runtime/model/spec.h"

namespace ingot::runtime {

struct Family {
  ModelSpec (*read_spec)(const Config& config);
  // Gives a checkpoint's tensors the names and layouts of layers_of(spec), and drops its buffers.
  TensorMap (*rename)(TensorMap tensors);
};

extern const Family kGpt2;
extern const Family kLlama;
extern const Family kMistral;
extern const Family kQwen2;
extern const Family kQwen3;

// By config.json's model_type.
const Family& family_named(const std::string& model_type);

}  // namespace ingot::runtime
