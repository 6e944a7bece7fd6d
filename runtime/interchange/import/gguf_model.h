#pragma once

// A model from a GGUF file, with the codes and scales of its blocks.

#include <filesystem>

#include "runtime/interchange/import/import.h"

namespace ingot::importing {

// Its layers' inputs are left in float. With Options::tokenizer, its own tokenizer is not read.
Imported read_gguf(const std::filesystem::path& file, ThreadPool& threads, const Options& options,
                   const Progress& progress);

// As read_text_info().
runtime::ModelInfo read_gguf_text_info(const std::filesystem::path& file);

}  // namespace ingot::importing
