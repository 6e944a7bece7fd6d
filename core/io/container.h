#pragma once

// The envelope of an .ingot file and of a training checkpoint: a safetensors file whose metadata
// holds a JSON manifest, with a format version and a checksum for each tensor.

#include <filesystem>
#include <string>
#include <string_view>

#include "core/io/json.h"
#include "core/io/safetensors.h"
#include "core/progress.h"
#include "core/tensor.h"

namespace ingot {

// The newest format version that this release reads.
inline constexpr int64_t kNewestFormatVersion = 2;

struct Container {
  Json manifest;
  TensorMap tensors;
  // The lowest format version that holds it. A writer raises it when it stores something with which
  // an older reader would compute something else.
  int64_t version = 1;
};

// Text and messages are stored as u8 tensors.
Tensor tensor_of_bytes(std::string_view bytes);
std::string bytes_of(const Tensor& tensor);

// `kind` says what the file holds, so that one kind is never read as another.
void write_container(const std::filesystem::path& path, std::string_view kind, Container container,
                     const Progress& progress = {});

// How many bytes that writes. It reads no tensor's values.
int64_t container_size(std::string_view kind, Container container);

// Maps the file and checks its structure and manifest. With `verify` it also reads every tensor,
// and names the first that differs from what was written.
Container read_container(const std::filesystem::path& path, std::string_view kind, bool verify);
// The check that `verify` adds, for a container that was read without it.
void verify_tensors(const Container& container);

// XXH3-64 as 16 hexadecimal digits. It then releases the pages of a mapped tensor.
std::string checksum_of(const Tensor& tensor);

// The checks alone. It may throw what reading_json translates.
Container container_of(Safetensors file, std::string_view kind, bool verify);

}  // namespace ingot
