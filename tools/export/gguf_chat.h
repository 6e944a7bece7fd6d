#pragma once

// What llama.cpp needs to hold a chat: the templates, the special tokens and where to stop.

#include "tools/export/differences.h"
#include "tools/export/gguf_file.h"
#include "tools/export/vocabulary.h"

namespace ingot::exporting {

// Fails if llama.cpp could not be made to stop on each of the model's stop tokens.
void describe_chat(const runtime::ModelInfo& info, const Vocabulary& vocabulary,
                   GgufMetadata& metadata, Notes& notes);

}  // namespace ingot::exporting
