#pragma once

// From what a user names to models and tokens.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/model.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

// A local path, if there is one of that name; else the download of a hub id.
std::filesystem::path locate_model(const std::string& name);
// The same in every rank of a job, with one download.
std::filesystem::path locate_model(const std::string& name, Job& job);

// A checkpoint is converted. `dtype` converts a float model's matrices; a quantized one ignores it.
runtime::Model load_model(const std::filesystem::path& path, ThreadPool& threads,
                          std::optional<DType> dtype = std::nullopt);
// If the path lies in the cache of downloads, puts its hub id and commit into the model's origin.
void record_download(const std::filesystem::path& path, runtime::ModelInfo& info);

// Refuses a checkpoint and a quantized model.
runtime::Model load_float_model(const std::filesystem::path& path);
// A model's tokenizer, special tokens, chat templates and defaults for generating; the rest may be
// unset. It needs no weights, and downloads none. Fails if there is no tokenizer.
runtime::ModelInfo load_text_info(const std::string& name);

// Fails unless the file holds at least `minimum` ids, all in the vocabulary.
std::vector<int32_t> read_token_ids(const runtime::Model& model, const std::string& path,
                                    int64_t minimum);

// Says so on standard error if --dtype was given, and no model has a use for it.
void note_unused_dtype(const std::optional<DType>& dtype, bool any_float_model);

}  // namespace ingot::cli
