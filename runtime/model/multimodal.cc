#include "runtime/model/multimodal.h"

#include <string>
#include <utility>

#include "runtime/model/config.h"

namespace ingot::runtime {
namespace {

// What each wrapper's text_config is, unless it says otherwise.
const char* text_type_of(const Json& config) {
  const auto type = Config(config).value<std::string>("model_type", "");
  return type == "gemma3" ? "gemma3_text" : type == "mistral3" ? "mistral" : nullptr;
}

}  // namespace

bool is_multimodal(const Json& config) { return text_type_of(config) != nullptr; }

Json text_config_of(const Json& config) {
  if (!is_multimodal(config)) return config;
  const Config outer(config);
  require(outer.has("text_config"), "text_config is missing");
  Json text = outer.value("text_config", Json::object_t());
  text.emplace("model_type", text_type_of(config));
  // A stored head that differs from the embedding is used whatever this says.
  text["tie_word_embeddings"] = outer.value("tie_word_embeddings", true);
  for (const char* key :
       {"bos_token_id", "eos_token_id", "quantization_config", "compression_config", "quantization",
        "auto_map", "transformers_weights"}) {
    if (outer.has(key)) text[key] = config[key];
  }
  // The wrapper for generating has a name of its own. Any other task is refused with the rest.
  text["architectures"] = Json::array();
  for (const std::string& name : outer.value("architectures", std::vector<std::string>())) {
    if (!name.ends_with("ForConditionalGeneration")) text["architectures"].push_back(name);
  }
  return text;
}

bool is_of_other_tower(std::string_view name) {
  return name.find("vision_tower.") != std::string_view::npos ||
         name.find("multi_modal_projector.") != std::string_view::npos;
}

TensorMap text_tensors_of(TensorMap tensors) {
  constexpr std::string_view kWrapped = "language_model.";
  TensorMap text;
  for (auto& [stored, tensor] : tensors) {
    if (is_of_other_tower(stored)) continue;
    // Files have "language_model.model." or "model.language_model.".
    std::string name = stored;
    if (const size_t at = name.find(kWrapped); at != std::string::npos)
      name.erase(at, kWrapped.size());
    if (!text.emplace(name, std::move(tensor)).second)
      fail(ErrorCode::kCorrupt, "two tensors stand for {}", name);
  }
  return text;
}

}  // namespace ingot::runtime
