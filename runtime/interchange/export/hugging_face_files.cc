#include "runtime/interchange/export/hugging_face_files.h"

#include <algorithm>
#include <charconv>

#include "core/names.h"
#include "runtime/interchange/export/architecture.h"
#include "runtime/interchange/export/vocabulary.h"
#include "runtime/model/tokenizer_files.h"

namespace ingot::exporting {
namespace {

using runtime::ModelInfo;
using runtime::ModelSpec;

constexpr Names<DType, 3> kTorchTypes = {
    {{DType::kF32, "float32"}, {DType::kBf16, "bfloat16"}, {DType::kF16, "float16"}}};

// The double that prints as this float does: 1e-05, and not 9.999999747378752e-06.
double real(float value) {
  const std::string text = format("{}", value);
  double wide = 0;
  std::from_chars(text.data(), text.data() + text.size(), wide);
  return wide;
}

Json model_named(std::string_view type, std::string_view class_name) {
  return {{"model_type", type}, {"architectures", Json::array({class_name})}};
}

Json gpt2_config(const ModelSpec& spec) {
  Json json = model_named("gpt2", "GPT2LMHeadModel");
  json.update(
      {{"n_embd", spec.width},
       {"n_inner", spec.mlp_width},
       {"n_layer", spec.layers},
       {"n_head", spec.heads},
       {"n_positions", spec.max_positions},
       {"layer_norm_epsilon", real(spec.norm_epsilon)},
       {"activation_function", spec.activation == Activation::kGelu ? "gelu" : "gelu_new"}});
  return json;
}

Json rope_scaling_of(const RopeScaling& scaling) {
  using enum RopeScaling::Kind;
  if (scaling.kind == kNone) return {{"rope_type", "default"}};
  Json json = {{"rope_type", "linear"}, {"factor", real(scaling.factor)}};
  if (scaling.kind == kLinear) return json;
  json["original_max_position_embeddings"] = scaling.original_positions;
  if (scaling.kind == kLlama3) {
    json.update({{"rope_type", "llama3"},
                 {"low_freq_factor", real(scaling.slow_turns)},
                 {"high_freq_factor", real(scaling.fast_turns)}});
  } else {
    json.update({{"rope_type", "yarn"},
                 {"beta_slow", real(scaling.slow_turns)},
                 {"beta_fast", real(scaling.fast_turns)},
                 {"attention_factor", real(scaling.attention_factor)}});
  }
  return json;
}

// In the spellings of transformers 4 and of 5.
void add_rope(const ModelSpec& spec, Json& json) {
  Json rope = rope_scaling_of(spec.rope_scaling);
  if (spec.rope_scaling.kind != RopeScaling::Kind::kNone) json["rope_scaling"] = rope;
  json["rope_theta"] = rope["rope_theta"] = real(spec.rope_theta);
  json["rope_parameters"] = rope;
}

void add_windows(const ModelSpec& spec, Architecture architecture, Json& json) {
  const int64_t window = spec.windows.empty() ? 0 : std::ranges::max(spec.windows);
  const int64_t sliding = std::ranges::count(spec.windows, window);
  json["sliding_window"] = window > 0 ? Json(window) : Json();
  if (architecture != Architecture::kLlama) json["use_sliding_window"] = window > 0;
  if (window == 0 || (architecture == Architecture::kLlama && sliding == spec.layers)) return;
  if (sliding + std::ranges::count(spec.windows, 0) != spec.layers)
    fail(ErrorCode::kUnsupported, "a config.json cannot give layers windows of different sizes");
  json["max_window_layers"] = spec.layers - sliding;
  for (const int64_t size : spec.windows)
    json["layer_types"].push_back(size > 0 ? "sliding_attention" : "full_attention");
}

Json llama_style_config(const ModelSpec& spec, Architecture architecture) {
  Json json = {{"hidden_size", spec.width},
               {"intermediate_size", spec.mlp_width},
               {"num_hidden_layers", spec.layers},
               {"num_attention_heads", spec.heads},
               {"num_key_value_heads", spec.kv_heads},
               {"head_dim", spec.head_size},
               {"max_position_embeddings", spec.max_positions},
               {"rms_norm_eps", real(spec.norm_epsilon)},
               {"hidden_act", spec.activation == Activation::kSilu   ? "silu"
                              : spec.activation == Activation::kGelu ? "gelu"
                                                                     : "gelu_pytorch_tanh"}};
  add_rope(spec, json);
  if (architecture == Architecture::kLlama && spec.windows.empty()) {
    json.update(model_named("llama", "LlamaForCausalLM"));
    json.update({{"attention_bias", spec.qkv_bias}, {"mlp_bias", spec.mlp_bias}});
    return json;
  }
  add_windows(spec, architecture, json);
  if (architecture == Architecture::kQwen3) {
    json.update(model_named("qwen3", "Qwen3ForCausalLM"));
    json["attention_bias"] = spec.qkv_bias;
  } else if (architecture == Architecture::kQwen2) {
    json.update(model_named("qwen2", "Qwen2ForCausalLM"));
  } else if (spec.qkv_bias || spec.mlp_bias) {
    fail(ErrorCode::kUnsupported, "transformers' Llama has no window, and its Mistral no biases");
  } else {
    json.update(model_named("mistral", "MistralForCausalLM"));
  }
  return json;
}

// Null where there is none, since an absent key stands for the family's default.
Json end_tokens(const runtime::GenerationDefaults& defaults) {
  const std::vector<int32_t>& stops = defaults.stop_tokens;
  Json json = {{"bos_token_id", nullptr}, {"eos_token_id", nullptr}};
  if (defaults.start_token) json["bos_token_id"] = *defaults.start_token;
  if (!stops.empty()) json["eos_token_id"] = stops.size() == 1 ? Json(stops.front()) : Json(stops);
  return json;
}

Json generation_config(const runtime::GenerationDefaults& defaults) {
  Json json = end_tokens(defaults);
  if (const Sampling& sampling = defaults.sampling; sampling.temperature > 0) {
    json.update({{"do_sample", true},
                 {"temperature", real(sampling.temperature)},
                 {"top_k", sampling.top_k},
                 {"top_p", real(sampling.top_p)}});
    if (sampling.min_p > 0) json["min_p"] = real(sampling.min_p);
    if (sampling.typical_p < 1) json["typical_p"] = real(sampling.typical_p);
    if (sampling.epsilon_cutoff > 0) json["epsilon_cutoff"] = real(sampling.epsilon_cutoff);
    if (sampling.eta_cutoff > 0) json["eta_cutoff"] = real(sampling.eta_cutoff);
  }
  if (defaults.sampling.repetition_penalty != 1)
    json["repetition_penalty"] = real(defaults.sampling.repetition_penalty);
  if (!defaults.rules_json.empty()) json.update(parse_json_object(defaults.rules_json));
  return json;
}

Json tokenizer_config(const ModelInfo& info, const Vocabulary& vocabulary) {
  // A family's own class would put its own steps in place of those in tokenizer.json.
  Json json = {{"tokenizer_class", "PreTrainedTokenizerFast"},
               {"model_input_names", Json::array({"input_ids", "attention_mask"})},
               {"model_max_length", info.spec.max_positions},
               {"clean_up_tokenization_spaces", false}};
  for (const auto& [role, text] : vocabulary.special_tokens) {
    // Naming an ordinary token here would make it special, and so change how text is cut.
    if (std::ranges::count(vocabulary.tokenizer.added_tokens, text,
                           &runtime::AddedToken::content) == 0)
      continue;
    (runtime::is_usual_role(role) ? json : json["extra_special_tokens"])[role] = text;
  }
  // Every version of transformers reads this list, and a name in it need not be a file's.
  if (info.named_chat_templates.empty()) return json;
  std::map<std::string, std::string> templates = info.named_chat_templates;
  if (!info.chat_template.empty()) templates["default"] = info.chat_template;
  for (const auto& [name, source] : templates)
    json["chat_template"].push_back({{"name", name}, {"template", source}});
  return json;
}

}  // namespace

Json hugging_face_config(const ModelInfo& info, DType dtype) {
  const ModelSpec& spec = info.spec;
  const Architecture architecture = architecture_of(spec);
  Json json = architecture == Architecture::kGpt2 ? gpt2_config(spec)
                                                  : llama_style_config(spec, architecture);
  json.update({{"vocab_size", spec.vocabulary}, {"tie_word_embeddings", spec.tied_head}});
  json["dtype"] = json["torch_dtype"] = name_in(kTorchTypes, dtype);
  json.update(end_tokens(info.generation));
  return json;
}

std::map<std::string, std::string> hugging_face_text_files(const ModelInfo& info) {
  std::map<std::string, std::string> files;
  Json generation = generation_config(info.generation);
  if (!info.tokenizer_json.empty()) {
    const Vocabulary vocabulary(info);
    if (const auto pad = vocabulary.id_of("pad_token")) generation["pad_token_id"] = *pad;
    files["tokenizer.json"] = info.tokenizer_json;
    files["tokenizer_config.json"] = reading_json(
        "the chat template", [&] { return tokenizer_config(info, vocabulary).dump(2) + "\n"; });
  }
  files["generation_config.json"] = generation.dump(2) + "\n";
  // This file would hide the named templates in tokenizer_config.json.
  if (!info.chat_template.empty() &&
      (info.named_chat_templates.empty() || info.tokenizer_json.empty()))
    files["chat_template.jinja"] = info.chat_template;
  return files;
}

}  // namespace ingot::exporting
