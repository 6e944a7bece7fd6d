#pragma once

// The GGUF container, version 3: a header, typed key-values, a table of tensors, and their data,
// each padded to 32 bytes.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/io/byte_sink.h"
#include "core/progress.h"
#include "core/tensor.h"
#include "runtime/interchange/gguf/blocks.h"

namespace ingot::exporting {

// llama.cpp insists on each key's exact type, so each has a setter of its own.
class GgufMetadata {
 public:
  void set_count(std::string_view key, int64_t value);  // As u32.
  void set_integer(std::string_view key, int32_t value);
  void set_real(std::string_view key, float value);
  void set_flag(std::string_view key, bool value);
  void set_text(std::string_view key, std::string_view value);
  void set_list(std::string_view key, const std::vector<int32_t>& values);
  void set_list(std::string_view key, const std::vector<uint8_t>& values);
  void set_list(std::string_view key, const std::vector<bool>& values);
  void set_list(std::string_view key, const std::vector<float>& values);
  void set_list(std::string_view key, const std::vector<std::string>& values);

  int64_t count() const { return count_; }
  const std::string& bytes() const { return bytes_; }

 private:
  template <class Value>
  void set(std::string_view key, const Value& value);

  int64_t count_ = 0;
  std::string bytes_;
};

struct GgufTensor {
  std::string name;
  const gguf::Type* type;
  Shape shape;  // Outermost first, as everywhere in Ingot. The file has it the other way round.
  std::function<void(const ByteSink&)> write;
};

// What a tensor's values take in the file, with their padding.
int64_t padded_bytes(const gguf::Type& type, const Shape& shape);
int64_t gguf_file_size(const GgufMetadata& metadata, const std::vector<GgufTensor>& tensors);

// Replaces the file atomically, and returns its size.
int64_t write_gguf_file(const std::filesystem::path& path, const GgufMetadata& metadata,
                        const std::vector<GgufTensor>& tensors, const Progress& progress);

}  // namespace ingot::exporting
