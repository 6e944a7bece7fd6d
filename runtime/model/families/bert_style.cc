#include "runtime/model/families/bert_style.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/io/limits.h"

namespace ingot::runtime {
namespace {

// The starts of names, and what each becomes. The first that fits applies, and an empty one drops
// the tensor.
constexpr auto kStarts = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"embeddings.word_embeddings.", "model.embed_tokens."},
    {"embeddings.tok_embeddings.", "model.embed_tokens."},
    {"embeddings.position_embeddings.", "model.embed_positions."},
    {"embeddings.token_type_embeddings.", "model.embed_types."},
    {"embeddings.LayerNorm.", "model.embed_norm."},
    {"embeddings.norm.", "model.embed_norm."},
    {"encoder.layer.", "model.layers."},
    {"transformer.layer.", "model.layers."},
    {"layers.", "model.layers."},
    {"final_norm.", "model.norm."},
    {"pooler.dense.", "head.pooler."},
    {"pre_classifier.", "head.pooler."},
    {"classifier.dense.", "head.pooler."},
    {"head.dense.", "head.pooler."},
    {"head.norm.", "head.pooler_norm."},
    {"classifier.out_proj.", "head.classifier."},
    {"classifier.", "head.classifier."},
    {"embeddings.position_ids", ""},
    {"embeddings.token_type_ids", ""},
    {"cls.", ""},
    {"lm_head.", ""},
    {"decoder.", ""},
    {"vocab_", ""},
});

// As transformers numbers them: by id2label, or else LABEL_0 and so on.
std::vector<std::string> read_labels(const Config& config) {
  const Json names = config.value("id2label", Json::object_t());
  const int64_t count = names.empty() ? config.integer("num_labels", 2) : std::ssize(names);
  limits::check(count, limits::kTokenIds, "labels");
  std::vector<std::string> labels;
  for (int64_t i = 0; i < count; ++i) {
    const std::string key = std::to_string(i);
    require(names.empty() || names.contains(key), "id2label has no label {}", i);
    // Some configs name their labels with numbers.
    labels.push_back(names.empty()            ? "LABEL_" + key
                     : names[key].is_string() ? names[key].get<std::string>()
                                              : names[key].dump());
  }
  return labels;
}

// As transformers' pipelines choose.
Finish finish_of(const Config& config, size_t labels) {
  const auto problem = config.value<std::string>("problem_type", "");
  if (problem == "regression") return Finish::kNone;
  return problem == "multi_label_classification" || labels == 1 ? Finish::kSigmoid
                                                                : Finish::kSoftmax;
}

Task task_of(const Config& config) {
  const auto classes = config.value("architectures", std::vector<std::string>());
  const std::string name = classes.empty() ? "" : classes.front();
  if (name.ends_with("ForSequenceClassification")) return Task::kClassify;
  if (name.ends_with("ForTokenClassification")) return Task::kTag;
  if (name.find("For") == std::string::npos || name.ends_with("ForMaskedLM") ||
      name.ends_with("ForPreTraining"))
    return Task::kEmbed;
  fail(ErrorCode::kUnsupported,
       "architectures: {:.80} is not supported; Ingot's encoders embed, and classify texts or "
       "tokens",
       name);
}

}  // namespace

void read_encoder_head(const Config& config, const DenseSpec& pooler,
                       const std::optional<DenseSpec>& token_pooler, EncoderSpec& encoder) {
  config.expect("is_decoder", false);

  encoder.task = task_of(config);
  if (encoder.task == Task::kEmbed) return;
  const bool tags = encoder.task == Task::kTag;
  encoder.pooling = tags ? Pooling::kNone : Pooling::kFirst;
  encoder.labels = read_labels(config);
  encoder.finish = tags ? Finish::kSoftmax : finish_of(config, encoder.labels.size());
  if (const std::optional<DenseSpec> first = tags ? token_pooler : pooler)
    encoder.dense.push_back(*first);
  encoder.dense.push_back({std::ssize(encoder.labels)});
}

TensorMap rename_encoder(TensorMap stored) {
  // RoBERTa's classifier has a pooler of its own, and old checkpoints hold BERT's unused one too.
  const bool has_own_pooler = stored.contains("classifier.dense.weight");
  TensorMap tensors;
  for (auto& [whole_name, tensor] : stored) {
    std::string name = whole_name;
    for (const std::string_view body : {"bert.", "distilbert.", "model.", "mpnet.", "roberta."}) {
      if (whole_name.starts_with(body)) name.erase(0, body.size());
    }
    if (has_own_pooler && name.starts_with("pooler.")) continue;
    // Old checkpoints have TensorFlow's names for a norm's parameters.
    if (name.ends_with(".gamma")) name.replace(name.rfind('.'), std::string::npos, ".weight");
    if (name.ends_with(".beta")) name.replace(name.rfind('.'), std::string::npos, ".bias");
    const auto* start = std::ranges::find_if(
        kStarts, [&](const auto& entry) { return name.starts_with(entry.first); });
    if (start != kStarts.end() && start->second.empty()) continue;
    if (start != kStarts.end()) name.replace(0, start->first.size(), start->second);
    if (!tensors.emplace(name, std::move(tensor)).second)
      fail(ErrorCode::kCorrupt, "two tensors stand for {}", name);
  }
  return tensors;
}

}  // namespace ingot::runtime
