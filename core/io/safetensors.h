#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/progress.h"
#include "core/tensor.h"

namespace ingot {

struct Safetensors {
  TensorMap tensors;
  std::map<std::string, std::string> metadata;
};

// Maps the file; the tensors view it and keep it mapped. A cut or malformed file is kCorrupt.
Safetensors read_safetensors(const std::filesystem::path& path);

// Replaces the file atomically. A tensor whose size is a multiple of 64 bytes starts at one.
void write_safetensors(const std::filesystem::path& path, const Safetensors& contents,
                       const Progress& progress = {});

}  // namespace ingot
