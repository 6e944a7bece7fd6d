#pragma once

// From what a user names to a float model.

#include <filesystem>
#include <string>

#include "ptq/job/job.h"
#include "runtime/model.h"

namespace ingot::ptq {

// A local path, if there is one of that name; else the download of a hub id. Every rank makes the
// call, and each host downloads it once.
std::filesystem::path locate_model(const std::string& name, const Job& job);

// An .ingot file, a Hugging Face folder or another tool's checkpoint. qat::open_model() also takes
// Ingot's own.
runtime::Model read_model(const std::filesystem::path& path, const Job& job, ThreadPool& threads);
// The same, verified. It refuses a quantized model.
runtime::Model read_float_model(const std::filesystem::path& path, const Job& job);

// If the path lies in the cache of downloads, fails unless its weights still have their hashes.
void verify_download(const std::filesystem::path& path, const Job& job);

// If the path lies in the cache of downloads, puts its hub id and commit into the model's origin.
void record_download(const std::filesystem::path& path, runtime::ModelInfo& info);

// locate_model() for this rank alone. With `only_text`, a download leaves out the weights.
std::filesystem::path fetch_model(const std::string& name, const Job& job, bool only_text = false);

}  // namespace ingot::ptq
