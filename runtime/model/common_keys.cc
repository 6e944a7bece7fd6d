#include "runtime/model/common_keys.h"

#include <algorithm>
#include <string>
#include <vector>

namespace ingot::runtime {
namespace {

using Strings = std::vector<std::string>;

constexpr const char* kCausalClass = "AutoModelForCausalLM";

void check_class(const Config& config) {
  // A class is named MODELForTASK. Those without a task, such as GPT2LMHeadModel and the bare
  // Qwen3Model, load as causal language models.
  for (const std::string& name : config.value("architectures", Strings())) {
    if (name.find("For") != std::string::npos && name.find("CausalLM") == std::string::npos)
      fail(ErrorCode::kUnsupported, "architectures: {:.80} is not a causal language model", name);
  }
  const Json code = config.value("auto_map", Json());
  if (!code.contains(kCausalClass)) return;
  // The checkpoints of these two families carry a copy of the code that transformers has.
  const auto type = config.value<std::string>("model_type", "");
  const char* usual = type == "phi3"   ? "modeling_phi3.Phi3ForCausalLM"
                      : type == "lfm3" ? "modeling_lfm3.Lfm3ForCausalLM"
                                       : nullptr;
  if (usual == nullptr || !Config(code).value<std::string>(kCausalClass, "").ends_with(usual)) {
    fail(ErrorCode::kUnsupported,
         "auto_map names code of the model's own, which Ingot cannot run; remove the key if the "
         "model computes as its model_type does");
  }
}

}  // namespace

void check_common_keys(const Config& config, const ModelSpec& spec) {
  config.expect("is_encoder_decoder", false);
  if (config.value<std::string>("model_type", "") != "gemma4_text")
    config.expect("per_layer_config", Json::object());
  // These two send transformers to other files than the ones that Ingot reads.
  config.expect("configuration_files", Json::array());
  config.expect("transformers_weights", "model.safetensors");
  if (spec.encoder) return;  // Its family has read the class.
  config.expect("is_causal", true);
  check_class(config);
}

void check_cache_windows(const Config& config, const ModelSpec& spec) {
  const Strings types = config.value("layer_types", Strings());
  if (!types.empty() && std::ranges::count(types, "full_attention") == std::ssize(types)) return;
  for (const char* key : {"sliding_window", "attention_chunk_size"}) {
    if (config.integer(key, spec.max_positions) >= spec.max_positions) continue;
    fail(ErrorCode::kUnsupported,
         "{} is not supported for this model_type, where transformers applies it only in "
         "generating; remove the key to attend to every position",
         key);
  }
}

}  // namespace ingot::runtime
