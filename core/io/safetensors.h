#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "core/io/byte_sink.h"
#include "core/progress.h"
#include "core/tensor.h"

namespace ingot {

struct Safetensors {
  TensorMap tensors;
  std::map<std::string, std::string> metadata;
};

// Maps the file; the tensors view it and keep it mapped. A cut or malformed file is kCorrupt.
Safetensors read_safetensors(const std::filesystem::path& path);
// The same for a file's bytes, which must outlive the tensors. It may throw what reading_json
// translates.
Safetensors view_safetensors(std::span<const std::byte> file);

// Replaces the file atomically. A tensor whose size is a multiple of 64 bytes starts at one.
void write_safetensors(const std::filesystem::path& path, const Safetensors& contents,
                       const Progress& progress = {});

// How many bytes that writes.
int64_t safetensors_size(const Safetensors& contents);

// A tensor whose bytes are only made as they are written.
struct StreamedTensor {
  DType dtype = DType::kF32;
  Shape shape;
  std::function<void(const ByteSink&)> write;
};
using StreamedTensors = std::map<std::string, StreamedTensor>;

StreamedTensor streamed(const Tensor& tensor);

// As above, for tensors that need never be in memory. The caller commits the file.
void write_safetensors(AtomicFile& file, const StreamedTensors& tensors,
                       const std::map<std::string, std::string>& metadata,
                       const Progress& progress);

}  // namespace ingot
