#pragma once

// Decides which of a model's layers compressed-tensors stores as codes, and which as floats.

#include "core/io/json.h"
#include "core/io/safetensors.h"
#include "runtime/interchange/export/differences.h"
#include "runtime/model/model_data.h"

namespace ingot::exporting {

struct CompressedModel {
  StreamedTensors tensors;
  Json quantization_config;  // Null if every tensor holds floats.
  DType dtype;               // The type to load it in.
};

// Reads none of the weights. `model` outlives the result. stored_grids.h explains `joins_layers`.
CompressedModel compress_model(const runtime::ModelData& model, bool joins_layers, Notes& notes);

}  // namespace ingot::exporting
