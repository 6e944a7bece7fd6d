#include "runtime/model/hugging_face.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "core/io/file.h"
#include "core/io/json_file.h"
#include "core/io/safetensors.h"
#include "core/io/shard_index.h"
#include "runtime/model/common_keys.h"
#include "runtime/model/encoder_files.h"
#include "runtime/model/family.h"
#include "runtime/model/generation_config.h"
#include "runtime/model/multimodal.h"
#include "runtime/model/stored_layers.h"
#include "runtime/model/tokenizer_files.h"

namespace ingot::runtime {
namespace {

namespace fs = std::filesystem;

bool same_bytes(const Tensor& first, const Tensor& second) {
  // A piece at a time, so that a mapped file's pages can go again.
  constexpr int64_t kPiece = 1024;
  if (first.dtype() != second.dtype() || first.shape() != second.shape()) return false;
  for (int64_t row = 0; first.address() != second.address() && row < first.rows(); row += kPiece) {
    const int64_t count = std::min(kPiece, first.rows() - row);
    const Tensor ours = first.slice_rows(row, count);
    const Tensor theirs = second.slice_rows(row, count);
    if (std::memcmp(ours.address(), theirs.address(), ours.byte_size()) != 0) return false;
    theirs.release_pages();
  }
  return true;
}

bool same_values(const Weight& first, const Weight& second) {
  if (first.dense() != nullptr && second.dense() != nullptr)
    return same_bytes(*first.dense(), *second.dense());
  const PackedMatrix* a = first.packed();
  const PackedMatrix* b = second.packed();
  return a != nullptr && b != nullptr && a->spec() == b->spec() &&
         std::ranges::all_of(PackedMatrix::kParts, [&](const auto& part) {
           return same_bytes(a->parts().*part.second, b->parts().*part.second);
         });
}

void read_weights(const fs::path& folder, ModelData& model) {
  const std::vector<fs::path> files = whole_or_shards(folder / "model.safetensors");
  if (files.empty()) {
    fail(ErrorCode::kNotFound, "{} has neither model.safetensors nor model.safetensors.index.json",
         folder.string());
  }
  TensorMap tensors;
  for (const fs::path& file : files) tensors.merge(read_safetensors(file).tensors);
  with_subject(folder.string(), [&] {
    tensors = family_named(model.info.spec.family).rename(text_tensors_of(std::move(tensors)));
    if (model.info.spec.encoder) settle_encoder_tensors(folder, model.info.spec, tensors);
    model.parameters.insert(tensors.begin(), tensors.end());
    split_stored_layers(model, [](const Weight& weight, int64_t first, int64_t count) -> Weight {
      return weight.dense()->slice_rows(first, count);
    });
    settle_tie(model);
    model.check();
  });
}

}  // namespace

ModelSpec spec_of_config(const Json& json) {
  const Config config(json);
  require(config.has("model_type"), "it names no model_type");
  const auto type = config.value<std::string>("model_type", "");
  ModelSpec spec = family_named(type).read_spec(config);
  spec.family = type;
  spec.check();
  check_common_keys(config, spec);
  return spec;
}

std::vector<fs::path> whole_or_shards(const fs::path& file) {
  if (is_present(file)) return {file};
  const fs::path index = file.string() + ".index.json";
  if (!is_present(index)) return {};
  std::vector<fs::path> shards;
  for (const std::string& name : read_shard_names(index))
    shards.push_back(file.parent_path() / name);
  return shards;
}

void settle_tie(ModelData& model) {
  bool& tied = model.info.spec.tied_head;
  const auto head = model.parameters.find(kHeadName + ".weight");
  if (!tied || head == model.parameters.end()) return;
  const auto embedding = model.parameters.emplace(kEmbeddingName + ".weight", head->second).first;
  tied = same_values(embedding->second, head->second);
  if (tied) model.parameters.erase(head);
}

ModelData read_hugging_face_folder(const fs::path& folder) {
  for (const char* name :
       {"adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"}) {
    if (!is_present(folder / name)) continue;
    fail(ErrorCode::kUnsupported, "{} holds a PEFT adapter; `ingot convert` merges it",
         folder.string());
  }
  ModelData model;
  bool may_be_quantized = false;
  read_json_file(folder / "config.json", [&](const Json& whole) {
    const Json json = text_config_of(whole);
    may_be_quantized = Config(json).has("quantization_config");
    model.info.spec = spec_of_config(json);
    read_generation(json, model.info.generation);
  });
  read_encoder_files(folder, model.info.spec);
  read_generation_config(folder, model.info.generation);
  read_tokenizer_files(folder, tokenizer_in(folder), model.info);
  try {
    read_weights(folder, model);
  } catch (const Error& error) {
    // A model that was saved in float again often keeps that key, so the key alone says little.
    if (!may_be_quantized) throw;
    fail(ErrorCode::kUnsupported,
         "{}; it has a quantization_config, and `ingot convert` reads those", error.what());
  }
  return model;
}

}  // namespace ingot::runtime
