#pragma once

// A model's shape, from a GGUF file's keys and from which tensors it has.

#include <string>
#include <vector>

#include "runtime/interchange/gguf/contents.h"
#include "runtime/model/spec.h"

namespace ingot::importing {

// The head is tied, for runtime::settle_tie() to decide. Keys that it passes over get a note.
runtime::ModelSpec spec_of_gguf(const gguf::Contents& contents, std::vector<std::string>& notes);

}  // namespace ingot::importing
