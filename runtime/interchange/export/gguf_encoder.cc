#include "runtime/interchange/export/gguf_encoder.h"

#include <algorithm>
#include <string>

#include "core/error.h"

namespace ingot::exporting {
namespace {

using runtime::AttentionSpec;
using runtime::DenseSpec;
using runtime::EncoderSpec;
using runtime::GgufForm;
using runtime::ModelSpec;
using runtime::Pooling;
using runtime::Task;

// llama_pooling_type.
enum PoolingType : uint8_t { kMeanPooling = 1, kFirstPooling, kLastPooling, kRankPooling };

void expect(bool holds, std::string_view lacking) {
  if (!holds) fail(ErrorCode::kUnsupported, "llama.cpp has no {}; write an .ingot file", lacking);
}

// Every `period`th block sees the whole text, from the first on, and the rest one window.
GgufForm::Numbers modern_keys(const ModelSpec& spec) {
  const std::vector<const AttentionSpec*> all = spec.mixers<AttentionSpec>();
  const auto is_global = [](const AttentionSpec* attention) { return attention->window == 0; };
  const int64_t period = std::find_if(all.begin() + 1, all.end(), is_global) - all.begin();
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    expect(is_global(all[i]) == (i % period == 0) && *all[i] == *all[i % period == 0 ? 0 : 1],
           "ModernBERT with this order of windows");
    expect(all[i]->rope && all[i]->rope->scaling == RopeScaling(), "ModernBERT with scaled RoPE");
  }
  if (period == 1) return {};
  return {{"attention.sliding_window", 2 * (all[1]->window - 1)},
          {"attention.sliding_window_pattern", period},
          {"rope.freq_base_swa", all[1]->rope.value_or(runtime::RopeSpec()).theta}};
}

constexpr GgufForm kBert = {.architecture = "bert", .activation = Activation::kGeluTanh};
constexpr GgufForm kModernBert = {.architecture = "modern-bert",
                                  .activation = Activation::kGeluTanh,
                                  .stacks_qkv = true,
                                  .stacks_mlp = true,
                                  .has_windows = true,
                                  .own_keys = modern_keys};

PoolingType pooling_of_embedder(const EncoderSpec& encoder, Notes& notes) {
  expect(encoder.dense.empty(), "dense layers after this model's pooling");
  expect(encoder.pools_prompt || encoder.prompts.empty(), "pooling that leaves out the prompt");
  expect(encoder.pooling == Pooling::kMean || encoder.pooling == Pooling::kFirst ||
             encoder.pooling == Pooling::kLast,
         "pooling but the mean, the first token and the last");
  if (encoder.finish != runtime::Finish::kUnitLength)
    notes.add("llama.cpp scales embeddings to length 1, unless it is given --embd-normalize -1");
  if (encoder.kept_width != 0)
    notes.add(
        format("Keep only the first {} values of llama.cpp's embeddings", encoder.kept_width));
  return encoder.pooling == Pooling::kMean    ? kMeanPooling
         : encoder.pooling == Pooling::kFirst ? kFirstPooling
                                              : kLastPooling;
}

void check_classifier(const EncoderSpec& encoder, const GgufForm& form, Notes& notes) {
  expect(encoder.task == Task::kClassify, "labels for tokens");
  expect(encoder.sees_ahead && encoder.dense.size() == 2, "head like this model's");
  const DenseSpec& pooler = encoder.dense.front();
  if (&form == &kModernBert) {
    expect(encoder.pooling == Pooling::kMean && pooler.activation == DenseSpec::Activation::kGelu &&
               pooler.norm && !pooler.bias,
           "classifier of ModernBERT but on the mean, with GELU, a norm and no bias");
  } else {
    expect(encoder.pooling == Pooling::kFirst &&
               pooler.activation == DenseSpec::Activation::kTanh && !pooler.norm,
           "classifier of BERT but on the first token, with tanh");
  }
  expect(encoder.token_types <= 1 || encoder.labels.size() > 1,
         "token types, by which this reranker tells a query from a text");
  if (encoder.token_types > 1)
    notes.add("Labels of pairs will differ: llama.cpp gives both texts the first token type");
  if (encoder.finish != runtime::Finish::kNone)
    notes.add("llama.cpp gives logits, and not probabilities");
}

}  // namespace

const GgufForm& encoder_form_of(const ModelSpec& spec) {
  const EncoderSpec& encoder = spec.encoder.value();
  const runtime::MlpSpec& mlp = *spec.mixers<runtime::MlpSpec>().front();
  expect(encoder.bias_reach == 0, "graph for MPNet");
  expect(mlp.activation == Activation::kGelu || mlp.activation == Activation::kGeluTanh,
         "encoder with an activation other than GELU");
  if (encoder.post_norm) return kBert;
  expect(!encoder.norm_bias && !mlp.bias && !spec.main_attention().qkv_bias,
         "ModernBERT with biases");
  return kModernBert;
}

void describe_encoder_head(const ModelSpec& spec, const GgufForm& form, GgufMetadata& metadata,
                           Notes& notes) {
  const EncoderSpec& encoder = spec.encoder.value();
  const std::string name(form.architecture);
  if (encoder.sees_ahead) metadata.set_flag(name + ".attention.causal", false);
  if (encoder.task == Task::kEmbed) {
    metadata.set_count(name + ".pooling_type", pooling_of_embedder(encoder, notes));
  } else {
    check_classifier(encoder, form, notes);
    metadata.set_count(name + ".pooling_type", kRankPooling);
    metadata.set_list(name + ".classifier.output_labels", encoder.labels);
  }
  if (std::ranges::any_of(encoder.prompts, [](const auto& named) { return !named.second.empty(); }))
    notes.add("GGUF has no place for the model's prompts, so put one before each text yourself");
  notes.add(format("llama.cpp cuts no text, where this model cuts at {} tokens",
                   encoder.max_tokens != 0 ? encoder.max_tokens : spec.max_positions));
}

}  // namespace ingot::exporting
