#include "runtime/model/hugging_face.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "core/io/file.h"
#include "core/io/json.h"
#include "core/io/safetensors.h"
#include "runtime/model/chat_template.h"
#include "runtime/model/family.h"

namespace ingot::runtime {
namespace {

namespace fs = std::filesystem;

// A broken link counts, so that reading it reports the fault.
bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

template <class Read>
auto read_json_file(const fs::path& path, const Read& read) {
  const std::string text = read_file(path);
  return reading_json(path.string(), [&] { return read(parse_json_object(text)); });
}

void read_generation(const Json& json, GenerationDefaults& defaults) {
  const Config config(json);
  if (config.has("eos_token_id")) {
    defaults.stop_tokens.clear();
    // One id, or a list: iterating a JSON number yields that number.
    for (const Json& id : json["eos_token_id"]) {
      defaults.stop_tokens.push_back(static_cast<int32_t>(integer_of(id)));
    }
  }
  if (config.has("bos_token_id")) defaults.start_token = config.integer("bos_token_id", 0);
  if (config.value("do_sample", false)) {
    defaults.sampling = {.temperature = config.value("temperature", 1.0f),
                         .top_k = config.integer("top_k", 50),
                         .top_p = config.value("top_p", 1.0f)};
    defaults.sampling.check();
  }
}

std::set<std::string> weight_files(const fs::path& folder) {
  if (is_present(folder / "model.safetensors")) return {"model.safetensors"};
  const fs::path index = folder / "model.safetensors.index.json";
  if (!is_present(index)) {
    fail(ErrorCode::kNotFound, "{} has neither model.safetensors nor {}", folder.string(),
         index.filename().string());
  }
  return read_json_file(index, [](const Json& json) {
    std::set<std::string> files;
    for (const Json& entry : json.at("weight_map")) {
      const auto file = entry.get<std::string>();
      require(fs::path(file).filename() == file, "the shard {} lies outside the folder", file);
      files.insert(file);
    }
    return files;
  });
}

// A tied checkpoint may store the matrix under either name, or under both. If the two differ,
// transformers leaves them untied, and so do we.
void settle_tie(ModelSpec& spec, TensorMap& tensors) {
  const auto head = tensors.find(kHeadName + ".weight");
  if (!spec.tied_head || head == tensors.end()) return;
  const Tensor& embedding = tensors.emplace(kEmbeddingName + ".weight", head->second).first->second;
  spec.tied_head = std::ranges::equal(embedding.bytes(), head->second.bytes());
  if (spec.tied_head) tensors.erase(head);
}

}  // namespace

ModelSpec read_hugging_face_config(const fs::path& config_json) {
  return read_json_file(config_json, [](const Json& json) {
    const Config config(json);
    require(config.has("model_type"), "it names no model_type");
    const auto type = config.value<std::string>("model_type", "");
    ModelSpec spec = family_named(type).read_spec(config);
    if (config.has("quantization_config")) {
      fail(ErrorCode::kUnsupported, "it has a quantization_config; start from the float model");
    }
    spec.family = type;
    spec.check();
    return spec;
  });
}

ModelData read_hugging_face_folder(const fs::path& folder) {
  ModelData model;
  ModelInfo& info = model.info;
  info.spec = read_hugging_face_config(folder / "config.json");
  for (const char* name : {"config.json", "generation_config.json"}) {
    if (!is_present(folder / name)) continue;
    read_json_file(folder / name,
                   [&](const Json& json) { read_generation(json, info.generation); });
  }
  if (const fs::path path = folder / "tokenizer.json"; is_present(path)) {
    info.tokenizer_json = read_file(path);
    if (info.tokenizer_json.empty()) fail(ErrorCode::kCorrupt, "{} is empty", path.string());
  }
  info.chat_template = read_chat_template(folder);
  TensorMap tensors;
  for (const std::string& file : weight_files(folder)) {
    tensors.merge(read_safetensors(folder / file).tensors);
  }
  with_subject(folder.string(), [&] {
    tensors = family_named(info.spec.family).rename(std::move(tensors));
    settle_tie(info.spec, tensors);
    model.parameters.insert(tensors.begin(), tensors.end());
    model.check();
  });
  return model;
}

}  // namespace ingot::runtime
