#pragma once

// Other runtimes have a fixed graph for each architecture, where Ingot has one that a spec varies.

#include <cstdint>

#include "runtime/model/spec.h"

namespace ingot::exporting {

enum class Architecture : uint8_t { kGpt2, kLlama, kQwen2, kQwen3 };

// The one whose graph computes this spec; Mistral's is Llama's with a window. If there is none,
// this fails with kUnsupported.
Architecture architecture_of(const runtime::ModelSpec& spec);

}  // namespace ingot::exporting
