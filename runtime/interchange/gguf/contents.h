#pragma once

// Reads the GGUF container, versions 2 and 3: a header, typed key-values, a table of tensors, and
// their data. Nothing is allocated for a count that the bytes do not bear out.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/io/file.h"
#include "core/tensor.h"
#include "runtime/interchange/gguf/blocks.h"

namespace ingot::gguf {

// Each getter gives none for a key that is absent, and fails with kCorrupt, naming the key, for a
// value of another kind. Texts view the file.
class Metadata {
 public:
  struct Value {
    uint32_t type;  // Of an array: its elements'.
    bool is_array;
    uint64_t count;
    std::string_view bytes;
  };

  void add(std::string_view key, const Value& value);

  // Of any width, or a flag. An array counts if it has the same for each layer.
  std::optional<int64_t> integer(std::string_view key) const;
  std::optional<float> real(std::string_view key) const;
  std::optional<std::string_view> text(std::string_view key) const;
  // Lists are empty if they are absent, and no longer than a vocabulary may be.
  std::vector<double> numbers(std::string_view key) const;
  std::vector<std::string_view> texts(std::string_view key) const;

  std::vector<std::string_view> keys_under(std::string_view prefix) const;

 private:
  const Value* find(std::string_view key) const;

  std::map<std::string_view, Value> values_;
};

struct StoredTensor {
  const Type* type;
  Shape shape;   // Outermost first, as everywhere in Ingot. The file has it the other way round.
  Tensor bytes;  // u8 [rows, the bytes of a row], or of a float type and of `shape`.
};

struct Contents {
  MappedFile file;  // That of the metadata.
  Metadata metadata;
  std::map<std::string, StoredTensor> tensors;
};

// Whether it is a regular file that starts as GGUF does, whatever its name.
bool is_gguf(const std::filesystem::path& file);

// The first part of a model that llama-gguf-split cut up, given any part. Otherwise `file` itself.
std::filesystem::path first_part_of(const std::filesystem::path& file);

// With the tensors of all its parts, which stay mapped.
Contents read_contents(const std::filesystem::path& file);

}  // namespace ingot::gguf
