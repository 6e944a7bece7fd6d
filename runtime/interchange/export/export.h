#pragma once

// Hands a model to other runtimes, with exactly the weights that it has.
//
// Both writers first check the whole model, and fail with kUnsupported, naming the layer and the
// nearest scheme that would do, if the format cannot hold it or its reader would get it wrong. They
// refuse a damaged model too. They then write a few rows at a time, and release the pages of a
// mapped model behind them. After a failure, or if `progress` throws, an earlier output is whole.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/progress.h"
#include "runtime/model/model_data.h"

namespace ingot::exporting {

struct Exported {
  int64_t bytes = 0;
  // For people: each way in which the other runtime will not behave as Ingot does.
  std::vector<std::string> notes;
};

// Who is to load a compressed-tensors folder. transformers loads whatever vLLM does.
enum class Target : uint8_t { kVllm, kTransformers };

// Fails if write_gguf() would refuse the model for its family, its grids or its tokenizer.
void check_gguf(const runtime::ModelData& model);

// Exactly the bytes that write_gguf() writes. It neither reads nor checks the parameters' values.
int64_t gguf_size(const runtime::ModelData& model);

// What a matrix adds to that, apart from its entry in the table. None unless the grid is one of
// GGUF's own types, and the width fits its blocks.
std::optional<int64_t> gguf_matrix_bytes(const QuantSpec& grid, int64_t rows, int64_t columns);

// One file for llama.cpp, with the tokenizer and the chat template.
Exported write_gguf(const std::filesystem::path& file, const runtime::ModelData& model,
                    const Progress& progress = {});

// A Hugging Face folder for transformers and vLLM. `folder` is new, empty or an earlier export.
Exported write_compressed_tensors(const std::filesystem::path& folder,
                                  const runtime::ModelData& model, const Progress& progress = {},
                                  Target target = Target::kVllm);

}  // namespace ingot::exporting
