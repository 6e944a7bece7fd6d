#pragma once

// What llama.cpp's `bert` and `modern-bert` compute, and how it pools any encoder.

#include "runtime/interchange/export/differences.h"
#include "runtime/interchange/export/gguf_file.h"
#include "runtime/model/family.h"

namespace ingot::exporting {

// For an encoder that sees ahead. Fails with kUnsupported if neither graph has its blocks.
const runtime::GgufForm& encoder_form_of(const runtime::ModelSpec& spec);

// Sets the keys of the pooling and the labels. Fails if llama.cpp would compute another head.
void describe_encoder_head(const runtime::ModelSpec& spec, const runtime::GgufForm& form,
                           GgufMetadata& metadata, Notes& notes);

}  // namespace ingot::exporting
