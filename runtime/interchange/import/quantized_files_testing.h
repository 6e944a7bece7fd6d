#pragma once

#include <zlib.h>

#include <filesystem>
#include <string>
#include <vector>

#include "core/io/file.h"
#include "core/io/json.h"
#include "core/io/safetensors.h"
#include "runtime/interchange/export/export.h"
#include "runtime/interchange/export/testing.h"
#include "runtime/interchange/import/import.h"

namespace ingot::importing {

namespace fs = std::filesystem;

inline const std::string kBlock = "model.layers.0.";

inline fs::path stored(const std::string& name) { return "testdata/checkpoints/" + name; }

inline auto Refuses(const std::string& text) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text));
}

template <class Number>
std::string bytes_of_number(Number value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

class QuantizedFiles : public ::testing::Test {
 protected:
  runtime::ModelData read(const fs::path& path, const Options& options = {}) {
    ThreadPool threads(2);
    Imported imported = read_checkpoint(path, threads, options);
    notes_ = imported.notes;
    return imported.model;
  }

  runtime::ModelData through_gguf(const runtime::ModelData& model) {
    exporting::write_gguf(file_, model);
    return read(file_);
  }

  // Overwrites the bytes that lie `skipped` after the first `text` in the GGUF file.
  void overwrite(const std::string& text, size_t skipped, const std::string& bytes) const {
    std::string file = read_file(file_);
    testing::write_file(file_,
                        file.replace(file.find(text) + text.size() + skipped, bytes.size(), bytes));
  }

  void copy(const std::string& name) const {
    for (const auto& entry : fs::directory_iterator(stored(name)))
      testing::write_file(folder_ / entry.path().filename(), read_file(entry));
  }

  void change_tensors(const std::string& name, void (*change)(TensorMap&)) const {
    copy(name);
    Safetensors contents = read_safetensors(stored(name) / "model.safetensors");
    for (auto& [part, tensor] : contents.tensors) tensor = tensor.clone();
    change(contents.tensors);
    write_safetensors(folder_ / "model.safetensors", contents);
  }

  const fs::path folder_ = testing::scratch_folder();
  const fs::path file_ = folder_ / "model.gguf";
  std::vector<std::string> notes_;
};

inline void expect_values_of(const std::string& name, const runtime::ModelData& model) {
  const Json checksums = parse_json_object(read_file(stored(name) / "checksums.json"));
  EXPECT_EQ(model.parameters.size(), checksums.size());
  for (const auto& [parameter, checksum] : checksums.items()) {
    std::vector<float> values = testing::values_of(model, parameter);
    for (float& value : values) value += 0.0f;  // Which makes -0 into 0.
    EXPECT_EQ(crc32_z(0, reinterpret_cast<const Bytef*>(values.data()), 4 * values.size()),
              checksum)
        << parameter;
  }
}

inline std::string grid_of(const runtime::ModelData& model, const std::string& layer) {
  const PackedMatrix* packed = model.parameters.at(layer + ".weight").packed();
  return packed == nullptr
             ? "float"
             : format("{} {}", to_string(packed->spec()), name_of(packed->spec().scale_type));
}

}  // namespace ingot::importing
