#pragma once

// Gives an encoder the head that some data asks for.

#include <cstdint>
#include <string>
#include <string_view>

#include "ptq/encoder_task.h"
#include "runtime/model/model_data.h"

namespace ingot::qat {

// Whether a parameter is one of an encoder's dense layers, or of their norms.
bool is_of_encoder_head(std::string_view name);

// `model`, which may be quantized, with the head of `donor`, which has the same blocks.
runtime::ModelData with_head_of(const runtime::ModelData& donor, runtime::ModelData model);

// Why the model needs a new head to learn the set. It is empty if its own fits, and also if that
// nearly does, since the data is then at fault. A bare model has no head worth keeping.
std::string why_head_must_go(const runtime::Encoder& model, const ptq::ExampleSet& set,
                             bool is_bare);

// A head of random weights for the set's labels, tags or scores. A classifier keeps its pooler.
runtime::ModelData with_new_head(runtime::ModelData model, const ptq::ExampleSet& set,
                                 uint64_t seed);

}  // namespace ingot::qat
