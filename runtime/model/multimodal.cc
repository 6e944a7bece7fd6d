#include "runtime/model/multimodal.h"

#include <array>
#include <string>
#include <utility>

#include "runtime/model/config.h"

namespace ingot::runtime {
namespace {

struct Wrapper {
  const char* type;
  const char* text_type;  // What its text_config is, unless it says otherwise.
  bool ties_head;         // Likewise.
};

constexpr auto kWrappers = std::to_array<Wrapper>({{"gemma3", "gemma3_text", true},
                                                   {"gemma4", "gemma4_text", true},
                                                   {"lfm2_vl", "lfm2", true},
                                                   {"lfm3_vl", "lfm3", true},
                                                   {"mistral3", "mistral", true},
                                                   {"qwen3_5", "qwen3_5_text", false}});

const Wrapper* wrapper_of(const Json& config) {
  const auto type = Config(config).value<std::string>("model_type", "");
  for (const Wrapper& wrapper : kWrappers) {
    if (type == wrapper.type) return &wrapper;
  }
  return nullptr;
}

}  // namespace

bool is_multimodal(const Json& config) { return wrapper_of(config) != nullptr; }

Json text_config_of(const Json& config) {
  const Wrapper* wrapper = wrapper_of(config);
  if (wrapper == nullptr) return config;
  const Config outer(config);
  require(outer.has("text_config"), "text_config is missing");
  Json text = outer.value("text_config", Json::object_t());
  text.emplace("model_type", wrapper->text_type);
  // A stored head that differs from the embedding is used whatever this says.
  const bool usual = wrapper->ties_head || Config(text).value("tie_word_embeddings", false);
  text["tie_word_embeddings"] = outer.value("tie_word_embeddings", usual);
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
  for (const char* part : {"vision_tower.", "multi_modal_projector.", "visual.", "mtp.",
                           "audio_tower.", "embed_audio.", "embed_vision."}) {
    if (name.find(part) != std::string_view::npos) return true;
  }
  return false;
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
