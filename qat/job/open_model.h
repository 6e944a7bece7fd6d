#pragma once

#include <optional>
#include <string>

#include "ptq/job/job.h"
#include "runtime/model.h"

namespace ingot::qat {

// Opens whatever holds a model: a hub id, a Hugging Face folder, an .ingot file, another tool's
// checkpoint, or one of ours, which it converts. `dtype` converts a float model's matrices, and a
// quantized one ignores it. Every rank of the job makes the call.
runtime::Model open_model(const std::string& name, const ptq::Job& job = ptq::Job(),
                          std::optional<DType> dtype = std::nullopt);

// The model with the adapter of an .ingot file, or of PEFT's folder.
runtime::Model with_adapter(const runtime::Model& model, const std::string& adapter);

// Its tokenizer, special tokens, chat templates and defaults for generating; the rest may be unset.
// It needs no weights, and downloads none. Fails if there is no tokenizer.
runtime::ModelInfo open_text_info(const std::string& name, const ptq::Job& job);

}  // namespace ingot::qat
