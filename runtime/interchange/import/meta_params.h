#pragma once

#include "core/io/json.h"

namespace ingot::importing {

// Whether this is the params.json of Meta, Mistral or ExecuTorch, and not a config.json.
bool is_meta_params(const Json& json);

// The config.json of the same model. It has no vocab_size if the params leave that to the
// tokenizer. A key that Ingot does not implement is refused by name.
Json config_of_meta_params(const Json& json);

}  // namespace ingot::importing
