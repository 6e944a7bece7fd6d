#pragma once

// Other runtimes have a fixed graph for each architecture, where Ingot has one that a spec varies.

#include "core/io/json.h"
#include "runtime/model/family.h"

namespace ingot::exporting {

// The keys of config.json that describe the model. Unless reading them gives this very spec, no
// other runtime would compute it, and this fails with kUnsupported.
Json config_of(const runtime::ModelSpec& spec);

// Fails as config_of() does.
const runtime::GgufForm& gguf_form_of(const runtime::ModelSpec& spec);

}  // namespace ingot::exporting
