// Gemma 4 has Gemma 3's block. Its full blocks have larger heads, its last blocks attend to the
// keys and values of earlier ones, and each block gets an embedding of its own of every token.

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/io/limits.h"
#include "runtime/model/families/gemma.h"
#include "runtime/model/families/hybrid.h"
#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace gemma4 {
namespace {

constexpr auto kTypes = std::to_array<std::string_view>({kFullAttention, kSlidingAttention});
constexpr auto kStoredEnds = std::to_array<StoredEnd>({{".layer_scalar", ".layer_scalar.weight"}});
constexpr RopeDialect kRope = {.is_proportional = true};
constexpr float kFullTheta = 1e6f;
constexpr float kCapInGguf = 30;  // What llama.cpp takes if the key is absent.

constexpr LlamaStyleDefaults kDefaults = {.vocabulary = 262144,
                                          .width = 2304,
                                          .mlp_width = 9216,
                                          .layers = 30,
                                          .heads = 8,
                                          .max_positions = 131072,
                                          .kv_heads = 4,
                                          .head_size = 256,
                                          .tied_head = true,
                                          .activation_key = "hidden_activation",
                                          .activation = "gelu_pytorch_tanh",
                                          .rope = std::nullopt};

TensorMap rename(TensorMap tensors) { return in_own_form(std::move(tensors), kStoredEnds); }

// per_layer_config is by the blocks' numbers, which may have zeros in front.
int64_t head_size_of(const Config& config, int64_t block, bool slides, int64_t usual) {
  if (!config.has("per_layer_config"))
    return slides ? usual : config.integer("global_head_dim", 512);
  const Json by_block = config.value("per_layer_config", Json::object_t());
  for (auto own = by_block.begin(); own != by_block.end(); ++own) {
    if (own->size() != (own->contains("head_dim") ? 1 : 0))
      fail(ErrorCode::kUnsupported, "per_layer_config is supported only for head_dim");
    if (std::strtoll(own.key().c_str(), nullptr, 10) == block)
      return Config(*own).integer("head_dim", usual);
  }
  return usual;
}

RopeSpec rope_of(const Config& config, bool slides, int64_t head_size) {
  if (!config.has("rope_parameters"))
    return slides ? RopeSpec() : RopeSpec{kFullTheta, {.turning_pairs = head_size / 8}};
  const Json by_type = config.value("rope_parameters", Json::object_t());
  const char* type = slides ? kSlidingAttention : kFullAttention;
  require(Config(by_type).has(type), "rope_parameters has no {}", type);
  const Config own(by_type[type]);
  // Under any other type, transformers would pass over that key.
  if (own.value<std::string>("rope_type", "") != "proportional" &&
      own.value("partial_rotary_factor", 1.0f) != 1)
    fail(ErrorCode::kUnsupported, "partial_rotary_factor needs the rope_type 'proportional'");
  int64_t positions = 0;  // No scaling that it takes changes them.
  return read_rope(Config({{"rope_parameters", by_type[type]}}), RopeSpec().theta, head_size,
                   positions, kRope);
}

void read_attention(const Config& config, int64_t first_shared, ModelSpec& spec) {
  const std::vector<std::string> types = read_layer_types(
      config, spec.layers(), kTypes,
      [](int64_t block) { return (block + 1) % 6 == 0 ? kFullAttention : kSlidingAttention; });
  const int64_t window = config.integer("sliding_window", 512);
  require(window >= 1, "sliding_window cannot be {}", window);
  std::array<int64_t, 2> makers = {-1, -1};  // The latest blocks with keys: full, and sliding.
  for (int64_t block = 0; AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    // transformers makes the last one full, whatever the list says.
    const bool slides = types[block] == kSlidingAttention && block + 1 < spec.layers();
    attention->window = slides ? window : 0;
    attention->head_size = head_size_of(config, block, slides, attention->head_size);
    attention->rope = rope_of(config, slides, attention->head_size);
    int64_t& maker = makers[slides ? 1 : 0];
    if (block < first_shared) maker = block;
    require(maker >= 0, "num_kv_shared_layers leaves no {} layer to share", types[block]);
    if (maker != block++) attention->shared_block = maker;
  }
}

ModelSpec read_spec(const Config& config) {
  config.expect("attention_k_eq_v", false);
  config.expect("enable_moe_block", false);
  config.expect("use_bidirectional_attention", "vision");  // Which leaves a text causal.
  config.expect("rope_scaling", nullptr);
  const bool bias = config.value("attention_bias", false);
  ModelSpec spec = read_llama_style_spec(config, kDefaults,
                                         {.score_scale = 1,
                                          .query_key_norm = true,
                                          .qkv_bias = bias,
                                          .output_bias = bias,
                                          .value_norm = true});
  spec.embedding_factor = static_cast<float>(std::sqrt(spec.width));
  spec.logit_cap = config.value("final_logit_softcapping", 0.0f);
  const int64_t shared = config.integer("num_kv_shared_layers", 0);
  require(shared >= 0, "num_kv_shared_layers cannot be {}", shared);
  read_attention(config, spec.layers() - shared, spec);
  const int64_t input_width = config.integer("hidden_size_per_layer_input", 256);
  if (input_width != 0) config.expect("vocab_size_per_layer_input", spec.vocabulary);
  for (int64_t index = 0; BlockSpec& block : spec.blocks) {
    MlpSpec& mlp = *std::get_if<MlpSpec>(&block.back().mixer);
    if (index++ >= spec.layers() - shared && config.value("use_double_wide_mlp", false))
      mlp.width = 2 * std::clamp<int64_t>(mlp.width, 0, limits::kExtent);
    if (input_width != 0) block.push_back({LayerInputSpec{input_width, mlp.activation}});
    for (BranchSpec& branch : block) branch.output_norm = true;
    block.back().scales_stream = true;
  }
  return spec;
}

int64_t input_width_of(const ModelSpec& spec) {
  const std::vector<const LayerInputSpec*> inputs = spec.mixers<LayerInputSpec>();
  return inputs.empty() ? 0 : inputs.front()->width;
}

int64_t count_shared(const ModelSpec& spec) {
  return spec.layers() - std::ranges::count(spec.mixers<AttentionSpec>(), std::optional<int64_t>(),
                                            &AttentionSpec::shared_block);
}

// Or a full one, if none slides.
const AttentionSpec& first_sliding(const ModelSpec& spec) {
  return *std::ranges::max(spec.mixers<AttentionSpec>(), {}, &AttentionSpec::window);
}

void write_config(const ModelSpec& spec, ConfigWriter& config) {
  write_llama_style_config(spec, config, kDefaults);
  write_layer_types(spec, "", config);
  const AttentionSpec& sliding = first_sliding(spec);
  const AttentionSpec& full = spec.main_attention();
  const std::vector<const MlpSpec*> mlps = spec.mixers<MlpSpec>();
  config.set("attention_bias", full.qkv_bias);
  config.set("head_dim", sliding.head_size);
  config.set("global_head_dim", full.head_size);
  if (sliding.window > 0) config.set("sliding_window", sliding.window);
  const auto parameters_of = [](const AttentionSpec& attention) {
    return rope_parameters(attention.rope.value_or(RopeSpec()), attention.head_size, kRope);
  };
  config.set("rope_parameters",
             {{kSlidingAttention, parameters_of(sliding)}, {kFullAttention, parameters_of(full)}});
  config.set("num_kv_shared_layers", count_shared(spec));
  config.set("use_double_wide_mlp", mlps.back()->width != mlps.front()->width);
  config.set("hidden_size_per_layer_input", input_width_of(spec));
  config.set("vocab_size_per_layer_input", spec.vocabulary);
  if (spec.logit_cap != 0) config.set_real("final_logit_softcapping", spec.logit_cap);
}

GgufForm::Numbers gguf_keys(const ModelSpec& spec) {
  const GgufForm& form = kGemma4Interchange.gguf;
  const AttentionSpec& sliding = first_sliding(spec);
  const RopeSpec sliding_rope = sliding.rope.value_or(RopeSpec());
  if (sliding.window == 0) form.refuse("model without sliding attention");
  if (sliding.qkv_bias) form.refuse("attention bias");
  if (sliding_rope != RopeSpec{sliding_rope.theta} ||
      spec.main_rope().value_or(RopeSpec()).scaling.kind != RopeScaling::Kind::kNone)
    form.refuse("scaling of RoPE, beyond the proportional one of full blocks");
  const int64_t first_shared = spec.layers() - count_shared(spec);
  std::vector<bool> slides;
  for (const AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    slides.push_back(attention->window > 0);
    if (attention->shared_block &&
        attention->shared_block != first_shared - (slides.back() ? 2 : 1))
      form.refuse("sharing of other keys than those of a sliding block and the full one after it");
  }
  std::vector<int32_t> widths;
  for (const MlpSpec* mlp : spec.mixers<MlpSpec>())
    widths.push_back(static_cast<int32_t>(mlp->width));
  return {{"attention.sliding_window", sliding.window},
          {"attention.sliding_window_pattern", slides},
          {"attention.key_length_swa", sliding.head_size},
          {"attention.value_length_swa", sliding.head_size},
          {"attention.shared_kv_layers", count_shared(spec)},
          {"rope.dimension_count_swa", sliding.head_size},
          {"rope.freq_base_swa", sliding_rope.theta},
          {"embedding_length_per_layer_input", input_width_of(spec)},
          {"feed_forward_length", widths},
          {"final_logit_softcapping", spec.logit_cap}};
}

// Which pairs of the full blocks turn is in a tensor, which is applied later.
void read_gguf_keys(const GgufForm::Lookup& lookup, Json& config) {
  const auto count = [&](const char* key) { return std::llround(lookup(key).value_or(0)); };
  const int64_t head_size = count("attention.key_length_swa");
  for (const char* key : {"attention.value_length_swa", "rope.dimension_count_swa"}) {
    if (lookup(key) && count(key) != head_size)
      fail(ErrorCode::kUnsupported, "gemma4.{} = {} is not supported", key, count(key));
  }
  Json types = Json::array();
  for (const double slides : lookup.list("attention.sliding_window_pattern"))
    types.push_back(slides != 0 ? kSlidingAttention : kFullAttention);
  const std::vector<double> widths = lookup.list("feed_forward_length");
  const Json sliding = {{"rope_theta", lookup("rope.freq_base_swa").value_or(RopeSpec().theta)}};
  config.update(
      {{"layer_types", types},
       {"global_head_dim", config["head_dim"]},
       {"head_dim", head_size},
       {"sliding_window", count("attention.sliding_window")},
       {"num_kv_shared_layers", count("attention.shared_kv_layers")},
       {"hidden_size_per_layer_input", count("embedding_length_per_layer_input")},
       {"use_double_wide_mlp", !widths.empty() && widths.back() != widths.front()},
       {"final_logit_softcapping", lookup("final_logit_softcapping").value_or(kCapInGguf)},
       {"rope_parameters",
        {{kFullAttention, config["rope_parameters"]}, {kSlidingAttention, sliding}}}});
}

}  // namespace
}  // namespace gemma4

const Family kGemma4 = {gemma4::read_spec, gemma4::rename, kGemmaNames};
const Interchange kGemma4Interchange = {"Gemma4ForCausalLM",
                                        gemma4::write_config,
                                        {.architecture = "gemma4",
                                         .activation = Activation::kGeluTanh,
                                         .has_windows = true,
                                         .lists_mlp_widths = true,
                                         .masks_rope_pairs = true,
                                         .own_keys = gemma4::gguf_keys,
                                         .read_own_keys = gemma4::read_gguf_keys},
                                        gemma4::kStoredEnds};

}  // namespace ingot::runtime
