// Changed copies of the tiny Llama, for tests of the command.

#pragma once

#include <filesystem>
#include <functional>

#include "core/io/file.h"
#include "core/io/json.h"
#include "core/io/safetensors.h"
#include "core/testing.h"

namespace ingot::testing {

// Writes it as a Hugging Face folder, with f32 weights that `change` may alter. `settings` are
// merged into its config.json.
inline void write_changed_llama(const std::filesystem::path& folder,
                                const std::function<void(TensorMap&)>& change = {},
                                const Json& settings = Json::object()) {
  const std::filesystem::path source = "testdata/tiny_llama";
  std::filesystem::create_directories(folder);
  TensorMap tensors;
  for (const char* shard :
       {"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"}) {
    for (const auto& [name, tensor] : read_safetensors(source / shard).tensors)
      tensors[name] = tensor.to(DType::kF32);
  }
  if (change) change(tensors);
  write_safetensors(folder / "model.safetensors", {tensors});
  Json config = parse_json_object(read_file(source / "config.json"));
  config.merge_patch(settings);
  write_file(folder / "config.json", config.dump());
  write_file(folder / "tokenizer.json", read_file(source / "tokenizer.json"));
}

inline void multiply(Tensor& tensor, float factor) {
  for (float& value : tensor.values()) value *= factor;
}

}  // namespace ingot::testing
