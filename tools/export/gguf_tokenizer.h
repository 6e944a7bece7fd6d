#pragma once

#include "runtime/model/model_data.h"
#include "tools/export/differences.h"
#include "tools/export/gguf_file.h"

namespace ingot::exporting {

// Sets the tokenizer.* keys. A tokenizer that llama.cpp would cut text differently for is refused.
void describe_tokenizer(const runtime::ModelInfo& info, GgufMetadata& metadata, Notes& notes);

}  // namespace ingot::exporting
