#pragma once

// A folder with a PEFT adapter, and the model that the adapter belongs on.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "core/thread_pool.h"
#include "runtime/interchange/import/import.h"

namespace ingot::importing {

// The adapter's folder, if `path` is one, or is one of the adapter's own files.
std::optional<std::filesystem::path> adapter_folder_of(const std::filesystem::path& path);

// The folder of the model that the adapter's base_model_name_or_path names. That is a path from the
// current folder, from the adapter's or from one above it, or else a hub id for `download`.
std::filesystem::path named_base_of(const std::filesystem::path& adapter, const Download& download);
// The same, for where the adapter can do without it.
std::optional<std::filesystem::path> base_if_found(const std::filesystem::path& adapter,
                                                   const Download& download);

// The folder whose weights are read: the adapter's own or that of Options::config, if they hold a
// model's, and else the named one.
std::filesystem::path weights_folder_of(const std::filesystem::path& adapter,
                                        const Options& options);

// Merges the adapter into `weights`, which come from weights_folder_of(), unless they lie beside it
// and hold it already. The result is unwrapped(). A note says what was done.
TensorMap with_adapter(const std::filesystem::path& adapter,
                       const std::filesystem::path& weights_folder, TensorMap weights,
                       const runtime::ModelSpec& spec, const Download& download,
                       ThreadPool& threads, std::vector<std::string>& notes);

}  // namespace ingot::importing
