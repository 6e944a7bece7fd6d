#pragma once

// The keys that only encoders' tokenizers have.

#include "runtime/interchange/export/differences.h"
#include "runtime/interchange/export/gguf_file.h"
#include "runtime/interchange/export/vocabulary.h"

namespace ingot::exporting {

// For WordPiece and Unigram. It spells the vocabulary's tokens as llama.cpp does, and names the
// unknown one in its BpeSpec. Fails if llama.cpp would normalize or cut text differently.
void describe_subwords(Vocabulary& vocabulary, GgufMetadata& metadata, Notes& notes);

// The marks around a text, in any encoder.
void describe_frame(const runtime::EncoderSpec& encoder, const Vocabulary& vocabulary,
                    GgufMetadata& metadata);

}  // namespace ingot::exporting
