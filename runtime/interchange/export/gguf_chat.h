#pragma once

// What llama.cpp needs to hold a chat: the templates, the special tokens and where to stop.

#include "runtime/interchange/export/differences.h"
#include "runtime/interchange/export/gguf_file.h"
#include "runtime/interchange/export/vocabulary.h"

namespace ingot::exporting {

// Fails if llama.cpp could not be made to stop on each of the model's stop tokens.
void describe_chat(const runtime::ModelInfo& info, const Vocabulary& vocabulary,
                   GgufMetadata& metadata, Notes& notes);

}  // namespace ingot::exporting
