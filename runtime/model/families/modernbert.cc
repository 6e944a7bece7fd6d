// ModernBERT has norms before its branches, RoPE and a gated MLP. Most of its blocks see only a
// window around each token.

#include <string>
#include <utility>

#include "core/names.h"
#include "runtime/model/families/bert_style.h"
#include "runtime/model/rope_config.h"

namespace ingot::runtime {
namespace modernbert {
namespace {

constexpr Names<bool, 2> kSlides = {{{false, "full_attention"}, {true, "sliding_attention"}}};

constexpr auto kStoredNames = std::to_array<StoredName>({
    {"attn_norm", {&BlockNames::attention_norm}},
    {"attn.Wqkv", {&BlockNames::query, &BlockNames::key, &BlockNames::value}},
    {"attn.Wo", {&BlockNames::attention_output}},
    {"mlp_norm", {&BlockNames::mlp_norm}},
    {"mlp.Wi", {&BlockNames::gate, &BlockNames::up}},
    {"mlp.Wo", {&BlockNames::down}},
});

// transformers 5 has an object in rope_parameters for each type of block, and 4 a key for each
// theta.
RopeSpec rope_of(const Config& config, bool slides, int64_t head_size, int64_t& max_positions) {
  const Json by_type = config.value("rope_parameters", Json::object_t());
  Json parameters = Config(by_type).value(std::string(name_in(kSlides, slides)).c_str(),
                                          Json::object_t{{"rope_type", "default"}});
  parameters.update(config.value("rope_scaling", Json::object_t()));
  const Json own = {{"rope_parameters", parameters}};
  const float theta = slides ? config.value("local_rope_theta", 10000.0f)
                             : config.value("global_rope_theta", 160000.0f);
  return read_rope(Config(own), theta, head_size, max_positions);
}

void read_windows_and_ropes(const Config& config, ModelSpec& spec) {
  const int64_t period = config.integer("global_attn_every_n_layers", 3);
  const int64_t span = config.integer("local_attention", 128);
  require(period >= 1 && span >= 0,
          "global_attn_every_n_layers = {} or local_attention = {} is too low", period, span);
  const auto types = config.value("layer_types", std::vector<std::string>());
  require(types.empty() || std::ssize(types) == spec.layers(),
          "layer_types has {} entries for {} layers", types.size(), spec.layers());
  for (int64_t block = 0; AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    const bool slides =
        types.empty() ? block % period != 0 : value_in(kSlides, types[block], "layer_types entry");
    if (slides) attention->window = span / 2 + 1;
    attention->rope = rope_of(config, slides, attention->head_size, spec.max_positions);
    ++block;
  }
}

EncoderSpec read_encoder(const Config& config, int64_t width) {
  EncoderSpec encoder = {.sees_ahead = true,
                         .embedding_norm = true,
                         .skips_first_norm = true,
                         .norm_bias = config.value("norm_bias", false)};
  const DenseSpec pooler = {width, DenseSpec::Activation::kGelu,
                            config.value("classifier_bias", false), /*norm=*/true};
  read_encoder_head(config, pooler, pooler, encoder);
  if (encoder.task != Task::kEmbed) config.expect("classifier_activation", "gelu");
  if (encoder.task == Task::kClassify) {
    encoder.pooling =
        value_in(Names<Pooling, 2>{{{Pooling::kFirst, "cls"}, {Pooling::kMean, "mean"}}},
                 config.value<std::string>("classifier_pooling", "cls"), "classifier_pooling");
  }
  return encoder;
}

ModelSpec read_spec(const Config& config) {
  const int64_t width = config.integer("hidden_size", 768);
  const int64_t heads = config.integer("num_attention_heads", 12);
  require(heads > 0 && width % heads == 0,
          "num_attention_heads = {} does not divide hidden_size = {}", heads, width);
  const bool bias = config.value("attention_bias", false);
  const AttentionSpec attention = {.heads = heads,
                                   .kv_heads = heads,
                                   .head_size = width / heads,
                                   .qkv_bias = bias,
                                   .output_bias = bias};
  const MlpSpec mlp = {.width = config.integer("intermediate_size", 1152),
                       .activation = config.activation("hidden_activation", "gelu"),
                       .bias = config.value("mlp_bias", false)};
  ModelSpec spec = {
      .vocabulary = config.integer("vocab_size", 50368),
      .width = width,
      .max_positions = config.integer("max_position_embeddings", 8192),
      .norm = NormKind::kLayer,
      .norm_epsilon = config.value("norm_eps", 1e-5f),
      .blocks = repeated_blocks(config.integer("num_hidden_layers", 22), attention, mlp),
      .encoder = read_encoder(config, width)};
  read_windows_and_ropes(config, spec);
  return spec;
}

}  // namespace
}  // namespace modernbert

const Family kModernBert = {modernbert::read_spec, rename_encoder, modernbert::kStoredNames};

}  // namespace ingot::runtime
