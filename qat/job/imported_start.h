#pragma once

// Another tool's quantized model as the start of training.

#include <string>

#include "ptq/job/job.h"
#include "runtime/model/model_data.h"

namespace ingot::qat {

// An .ingot file, verified, or whatever the importer reads.
runtime::ModelData read_start_file(const std::string& path, const ptq::Job& job);

// For a start without a recipe. Other formats hold less of a model's description than its own files
// do: GGUF has no sliding window, and builds its tokenizer anew. So the start takes the original's,
// and a recipe that names its grids. Returns false if its layers are not the original's.
bool adopt_description(const runtime::ModelData& original, runtime::ModelData& start);

}  // namespace ingot::qat
