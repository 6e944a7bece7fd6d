#include <algorithm>
#include <array>
#include <string_view>
#include <system_error>

#include "core/io/file.h"
#include "runtime/interchange/export/compressed_model.h"
#include "runtime/interchange/export/export.h"
#include "runtime/interchange/export/hugging_face_files.h"
#include "runtime/interchange/export/staged_folder.h"
#include "runtime/interchange/export/vllm.h"
#include "runtime/model/health.h"

namespace ingot::exporting {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWeightsFile = "model.safetensors";
constexpr auto kOwnFiles = std::to_array<std::string_view>(
    {kWeightsFile, "config.json", "generation_config.json", "tokenizer.json",
     "tokenizer_config.json", "chat_template.jinja"});
// In the weights' metadata, since transformers would copy a key of config.json to what it saves.
constexpr const char* kProducerKey = "producer";
constexpr const char* kProducer = "ingot";

bool is_own_weights_file(const fs::path& file) {
  try {
    return read_safetensors(file).metadata[kProducerKey] == kProducer;
  } catch (const Error&) {
    return false;
  }
}

// Any model's folder has files of our names, so the names alone do not show that it is an export.
void check_replaceable(const fs::path& folder) {
  std::error_code error;
  if (!fs::is_directory(folder, error) || fs::is_empty(folder, error)) return;
  require(is_own_weights_file(folder / kWeightsFile),
          "cannot write {}: it is neither empty nor an earlier export; name a new folder",
          folder.string());
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    require(std::ranges::count(kOwnFiles, name) == 1 && entry.is_regular_file(error),
            "cannot replace {}: {} is no part of an export; move it, or name a new folder",
            folder.string(), name);
  }
  if (error) fail(ErrorCode::kIo, "cannot read {}: {}", folder.string(), error.message());
}

}  // namespace

Exported write_compressed_tensors(const fs::path& folder, const runtime::ModelData& model,
                                  const Progress& progress, Target target) {
  model.check();
  runtime::check_values(model);
  Notes notes;
  const CompressedModel compressed = compress_model(model, target == Target::kVllm, notes);
  if (target == Target::kVllm) check_for_vllm(model);
  note_kv_cache(model.info, notes);
  if (model.info.tokenizer_json.empty())
    notes.add("The model has no tokenizer, nor has the folder");
  Json config = hugging_face_config(model.info, compressed.dtype);
  if (!compressed.quantization_config.is_null())
    config["quantization_config"] = compressed.quantization_config;
  std::map<std::string, std::string> files = hugging_face_text_files(model.info);
  files["config.json"] = config.dump(2) + "\n";

  check_replaceable(folder);
  StagedFolder staged(folder);
  write_safetensors(staged.add(std::string(kWeightsFile)), compressed.tensors,
                    {{"format", "pt"}, {kProducerKey, kProducer}}, progress);
  for (const auto& [name, text] : files) staged.add(name).write(text);
  check_replaceable(folder);  // Someone may have put a file there meanwhile.
  staged.commit();
  int64_t bytes = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    bytes += static_cast<int64_t>(entry.file_size());
  return {bytes, notes.lines()};
}

}  // namespace ingot::exporting
