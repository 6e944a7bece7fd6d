#pragma once

// What a GGUF file says about text. Its tokenizer becomes a tokenizer.json.

#include "runtime/interchange/gguf/contents.h"
#include "runtime/model/model_data.h"

namespace ingot::importing {

// The chat templates, the start and stop tokens, and the defaults for sampling.
void read_gguf_chat(const gguf::Metadata& metadata, runtime::ModelInfo& info);

// The tokenizer and its special tokens, if the file has any.
void read_gguf_tokenizer(const gguf::Metadata& metadata, runtime::ModelInfo& info);

}  // namespace ingot::importing
