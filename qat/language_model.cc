#include "qat/language_model.h"

#include <algorithm>
#include <string>

#include "core/error.h"
#include "core/io/json.h"
#include "runtime/model/hugging_face.h"

namespace ingot::qat {

LanguageModel::LanguageModel(const runtime::ModelData& model, Matrices matrices)
    : info_(model.info), layers_(model, matrices == Matrices::kFrozen) {}

LanguageModel LanguageModel::load(const std::filesystem::path& folder, Matrices matrices) {
  return LanguageModel(runtime::read_hugging_face_folder(folder), matrices);
}

void LanguageModel::adopt(const Scheme& scheme) {
  info_.scheme = scheme.name;
  if (!info_.spec.encoder) info_.kv_types = {scheme.kv_type};
  const auto table = constants().find(runtime::kLayerTableName + ".weight");
  if (table == constants().end() || table->second.dense() == nullptr) return;
  const Tensor values = *table->second.dense();
  ThreadPool threads(1);
  table->second = PackedMatrix::quantize(values, scheme.head.weights, threads);
  values.release_pages();
}

void LanguageModel::adopt(const runtime::ModelData& start) {
  info_ = start.info;
  start_ = start;
  for (auto& [name, weight] : constants()) weight = start.parameters.at(name);
}

void LanguageModel::adopt(const runtime::ChatSettings& chat) {
  info_.chat_template = chat.chat_template;
  info_.named_chat_templates = chat.named_chat_templates;
  info_.special_tokens = chat.special_tokens;
  info_.generation.stop_tokens = chat.stop_tokens;
  // A base model may forbid the very token that it is now taught to end with.
  std::string& rules_json = info_.generation.rules_json;
  if (rules_json.empty()) return;
  Json rules = parse_json_object(rules_json);
  const auto suppressed = rules.find("suppress_tokens");
  if (suppressed == rules.end() || !suppressed->is_array()) return;
  std::erase_if(suppressed->get_ref<Json::array_t&>(), [&](const Json& token) {
    return std::ranges::count(chat.stop_tokens, token.get<int32_t>()) > 0;
  });
  rules_json = rules.dump();
}

Variable LanguageModel::logits(Tape& tape, std::span<const int32_t> tokens, int64_t length) {
  require(length >= 1 && !tokens.empty() && std::ssize(tokens) % length == 0,
          "{} tokens are not whole sequences of {}", tokens.size(), length);
  return layers_.logits(tape, info_, tokens, std::vector(tokens.size() / length, length));
}

Variable LanguageModel::logits(Tape& tape, const RaggedBatch& batch) {
  return layers_.logits(tape, info_, batch.inputs, batch.lengths, batch.scored_rows);
}

}  // namespace ingot::qat
