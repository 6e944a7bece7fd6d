#pragma once

// What the families of encoders share.

#include <optional>

#include "runtime/model/family.h"

namespace ingot::runtime {

// Sets the task and the head, by the class that the config names. A classifier of texts has the
// `pooler` before it, and one of tokens any `token_pooler`. Without either class, the model embeds
// by the mean of its tokens, as in sentence-transformers.
void read_encoder_head(const Config& config, const DenseSpec& pooler,
                       const std::optional<DenseSpec>& token_pooler, EncoderSpec& encoder);

// Family::rename() for them all, but for the names within a block. It drops the heads of
// pre-training.
TensorMap rename_encoder(TensorMap stored);

}  // namespace ingot::runtime
