#include "runtime/interchange/export/hugging_face_files.h"

#include <algorithm>

#include "core/names.h"
#include "runtime/interchange/export/architecture.h"
#include "runtime/interchange/export/vocabulary.h"
#include "runtime/model/tokenizer_files.h"

namespace ingot::exporting {
namespace {

using runtime::ModelInfo;

constexpr Names<DType, 3> kTorchTypes = {
    {{DType::kF32, "float32"}, {DType::kBf16, "bfloat16"}, {DType::kF16, "float16"}}};

// Null where there is none, since an absent key stands for the family's default.
Json end_tokens(const runtime::GenerationDefaults& defaults) {
  const std::vector<int32_t>& stops = defaults.stop_tokens;
  Json json = {{"bos_token_id", nullptr}, {"eos_token_id", nullptr}};
  if (defaults.start_token) json["bos_token_id"] = *defaults.start_token;
  if (!stops.empty()) json["eos_token_id"] = stops.size() == 1 ? Json(stops.front()) : Json(stops);
  return json;
}

Json generation_config(const runtime::GenerationDefaults& defaults) {
  const Sampling& sampling = defaults.sampling;
  runtime::ConfigWriter config;
  if (sampling.temperature > 0) {
    config.set("do_sample", true);
    config.set_real("temperature", sampling.temperature);
    config.set("top_k", sampling.top_k);
    config.set_real("top_p", sampling.top_p);
    if (sampling.min_p > 0) config.set_real("min_p", sampling.min_p);
    if (sampling.typical_p < 1) config.set_real("typical_p", sampling.typical_p);
    if (sampling.epsilon_cutoff > 0) config.set_real("epsilon_cutoff", sampling.epsilon_cutoff);
    if (sampling.eta_cutoff > 0) config.set_real("eta_cutoff", sampling.eta_cutoff);
  }
  if (sampling.repetition_penalty != 1)
    config.set_real("repetition_penalty", sampling.repetition_penalty);
  Json json = end_tokens(defaults);
  json.update(config.json());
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
  Json json = config_of(info.spec);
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
