#pragma once

#include "runtime/interchange/export/differences.h"
#include "runtime/interchange/export/gguf_file.h"
#include "runtime/model/model_data.h"

namespace ingot::exporting {

// Sets the tokenizer.* keys. A tokenizer that llama.cpp would cut text differently for is refused.
void describe_tokenizer(const runtime::ModelInfo& info, GgufMetadata& metadata, Notes& notes);

}  // namespace ingot::exporting
