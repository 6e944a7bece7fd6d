// BERT and its close relatives: learned positions, a norm after the embedding and after each
// addition, and a bias everywhere. DistilBERT has no token types. RoBERTa's positions start after
// that of its padding token. MPNet has both changes, and a bias of the scores by distance.

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "core/io/limits.h"
#include "runtime/model/families/bert_style.h"

namespace ingot::runtime {
namespace bert {
namespace {

// Where a family's config keeps its sizes.
struct Keys {
  const char* width = "hidden_size";
  const char* heads = "num_attention_heads";
  const char* mlp_width = "intermediate_size";
  const char* activation = "hidden_act";
  const char* layers = "num_hidden_layers";
  int64_t usual_layers = 12;
  int64_t usual_vocabulary = 30522;
  DenseSpec::Activation pooler = DenseSpec::Activation::kTanh;
};

ModelSpec read_blocks(const Config& config, const Keys& keys, EncoderSpec encoder) {
  config.expect("position_embedding_type", "absolute");
  const int64_t width = config.integer(keys.width, 768);
  const int64_t heads = config.integer(keys.heads, 12);
  require(heads > 0 && width % heads == 0, "{} = {} does not divide {} = {}", keys.heads, heads,
          keys.width, width);
  const AttentionSpec attention = {.heads = heads,
                                   .kv_heads = heads,
                                   .head_size = width / heads,
                                   .qkv_bias = true,
                                   .output_bias = true};
  const MlpSpec mlp = {.width = config.integer(keys.mlp_width, 3072),
                       .activation = config.activation(keys.activation, "gelu"),
                       .gated = false,
                       .bias = true};
  encoder.sees_ahead = encoder.embedding_norm = encoder.post_norm = true;
  read_encoder_head(config, {width, keys.pooler}, std::nullopt, encoder);
  const int64_t rows = std::max<int64_t>(config.integer("max_position_embeddings", 512), 0);
  return {.vocabulary = config.integer("vocab_size", keys.usual_vocabulary),
          .width = width,
          .max_positions = rows - encoder.first_position,
          .learned_positions = true,
          .norm = NormKind::kLayer,
          .norm_epsilon = config.value("layer_norm_eps", 1e-12f),
          .blocks = repeated_blocks(config.integer(keys.layers, keys.usual_layers), attention, mlp),
          .encoder = std::move(encoder)};
}

ModelSpec read_bert(const Config& config) {
  return read_blocks(config, {}, {.token_types = config.integer("type_vocab_size", 2)});
}

ModelSpec read_distilbert(const Config& config) {
  // It ignores layer_norm_eps. Any sinusoidal positions are in its table.
  ModelSpec spec = read_blocks(config,
                               {"dim", "n_heads", "hidden_dim", "activation", "n_layers", 6, 30522,
                                DenseSpec::Activation::kRelu},
                               {});
  spec.norm_epsilon = 1e-12f;
  return spec;
}

ModelSpec read_roberta(const Config& config) {
  const int64_t padding = config.integer("pad_token_id", 1);
  require(padding >= 0 && padding < limits::kContext, "pad_token_id cannot be {}", padding);
  return read_blocks(
      config, {.usual_vocabulary = 50265},
      {.token_types = config.integer("type_vocab_size", 2), .first_position = padding + 1});
}

// MPNet has 16 buckets for the distances either way. The last holds all from 91 on.
constexpr int64_t kBuckets = 32;
constexpr int64_t kReach = 91;

// Of a key that lies `distance` after the query. From 8 on, each doubling takes two buckets.
int64_t bucket_of(int64_t distance) {
  const auto far = static_cast<uint64_t>(std::abs(distance));
  const auto bucket = static_cast<int64_t>(far < 8 ? far : std::bit_width(far * far) + 1);
  return bucket + (distance > 0 ? kBuckets / 2 : 0);
}

ModelSpec read_mpnet(const Config& config) {
  config.expect("relative_attention_num_buckets", kBuckets);
  return read_blocks(config, {.usual_vocabulary = 30527},
                     {.first_position = 2, .bias_reach = kReach});
}

// Spreads the table of [buckets, heads] over the distances.
TensorMap rename_mpnet(TensorMap stored) {
  TensorMap tensors = rename_encoder(std::move(stored));
  const auto node = tensors.extract("encoder.relative_attention_bias.weight");
  if (node.empty()) return tensors;
  const Tensor buckets = node.mapped().to(DType::kF32);
  require(buckets.rows() == kBuckets, "tensor {} has {} rows, not {}", node.key(), buckets.rows(),
          kBuckets);
  Tensor bias = Tensor::empty(DType::kF32, {buckets.columns(), 2 * kReach + 1});
  for (int64_t head = 0; head < bias.rows(); ++head) {
    for (int64_t distance = -kReach; distance <= kReach; ++distance)
      bias.row(head)[kReach + distance] = buckets.row(bucket_of(distance))[head];
  }
  tensors[format("{}.weight", kDistanceBiasName)] = bias;
  return tensors;
}

constexpr auto kBertNames = std::to_array<StoredName>({
    {"attention.self.query", {&BlockNames::query}},
    {"attention.self.key", {&BlockNames::key}},
    {"attention.self.value", {&BlockNames::value}},
    {"attention.output.dense", {&BlockNames::attention_output}},
    {"attention.output.LayerNorm", {&BlockNames::attention_output_norm}},
    {"intermediate.dense", {&BlockNames::up}},
    {"output.dense", {&BlockNames::down}},
    {"output.LayerNorm", {&BlockNames::mlp_output_norm}},
});

constexpr auto kDistilBertNames = std::to_array<StoredName>({
    {"attention.q_lin", {&BlockNames::query}},
    {"attention.k_lin", {&BlockNames::key}},
    {"attention.v_lin", {&BlockNames::value}},
    {"attention.out_lin", {&BlockNames::attention_output}},
    {"sa_layer_norm", {&BlockNames::attention_output_norm}},
    {"ffn.lin1", {&BlockNames::up}},
    {"ffn.lin2", {&BlockNames::down}},
    {"output_layer_norm", {&BlockNames::mlp_output_norm}},
});

constexpr auto kMpnetNames = std::to_array<StoredName>({
    {"attention.attn.q", {&BlockNames::query}},
    {"attention.attn.k", {&BlockNames::key}},
    {"attention.attn.v", {&BlockNames::value}},
    {"attention.attn.o", {&BlockNames::attention_output}},
    {"attention.LayerNorm", {&BlockNames::attention_output_norm}},
    {"intermediate.dense", {&BlockNames::up}},
    {"output.dense", {&BlockNames::down}},
    {"output.LayerNorm", {&BlockNames::mlp_output_norm}},
});

}  // namespace
}  // namespace bert

const Family kBert = {bert::read_bert, rename_encoder, bert::kBertNames};
const Family kDistilBert = {bert::read_distilbert, rename_encoder, bert::kDistilBertNames};
const Family kRoberta = {bert::read_roberta, rename_encoder, bert::kBertNames};
const Family kXlmRoberta = {bert::read_roberta, rename_encoder, bert::kBertNames};
const Family kMpnet = {bert::read_mpnet, bert::rename_mpnet, bert::kMpnetNames};

}  // namespace ingot::runtime
