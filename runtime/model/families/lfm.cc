// In LFM2 most blocks have a short convolution in place of attention. LFM3 adds sliding blocks, a
// gate on each head of attention, and a norm after each mixer.

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/io/limits.h"
#include "runtime/model/families/hybrid.h"
#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace lfm {
namespace {

constexpr const char* kConvolution = "conv";
constexpr auto kTypes =
    std::to_array<std::string_view>({kConvolution, kFullAttention, kSlidingAttention});
constexpr float kFullTheta = 1e6f;
constexpr RopeDialect kLfm3Rope = {.is_proportional = true};

constexpr LlamaStyleDefaults kLfm2Defaults = {.vocabulary = 65536,
                                              .width = 2560,
                                              .mlp_width = 12288,
                                              .max_positions = 128000,
                                              .kv_heads = 8,
                                              .rope_theta = kFullTheta,
                                              .tied_head = true};
constexpr LlamaStyleDefaults kLfm3Defaults = {.vocabulary = 128000,
                                              .width = 2048,
                                              .mlp_width = 7680,
                                              .layers = 24,
                                              .heads = 16,
                                              .max_positions = 128000,
                                              .kv_heads = 4,
                                              .head_size = 128,
                                              .tied_head = true,
                                              .rope = std::nullopt};

// The first three are LFM2's alone.
constexpr auto kStoredNames = std::to_array<StoredName>({
    {"self_attn.q_layernorm", {&BlockNames::query_norm}},
    {"self_attn.k_layernorm", {&BlockNames::key_norm}},
    {"self_attn.out_proj", {&BlockNames::attention_output}},
    {"self_attn.gate_proj", {&BlockNames::attention_gate}},
    {"operator_norm", {&BlockNames::attention_norm}},
    {"ffn_norm", {&BlockNames::mlp_norm}},
    {"feed_forward.w1", {&BlockNames::gate}},
    {"feed_forward.w3", {&BlockNames::up}},
    {"feed_forward.w2", {&BlockNames::down}},
    {"post_operator_norm",
     {&BlockNames::attention_output_norm, &BlockNames::convolution_output_norm}},
    {"post_ffn_norm", {&BlockNames::mlp_output_norm}},
});

constexpr auto kStoredEnds =
    std::to_array<StoredEnd>({{"model.embedding_norm.weight", "model.norm.weight"}});

// Some files have the gate under the name of transformers' module, which is also Ingot's.
TensorMap rename(TensorMap tensors) {
  TensorMap stored;
  for (auto& [given, tensor] : tensors) {
    std::string name = given;
    if (const size_t at = name.find(".g_proj."); at != std::string::npos)
      name.replace(at, 2, ".gate");
    if (!stored.emplace(name, std::move(tensor)).second)
      fail(ErrorCode::kCorrupt, "two tensors stand for {}", name);
  }
  return in_own_form(std::move(stored), kStoredEnds);
}

// Takes a spec in which every block attends.
void read_shared_keys(const Config& config, const std::vector<std::string>& types,
                      int64_t usual_taps, ModelSpec& spec) {
  config.expect("hidden_act", "silu");
  spec.norm_epsilon = config.value("norm_eps", 1e-5f);
  const ConvolutionSpec convolution = {config.integer("conv_L_cache", usual_taps),
                                       config.value("conv_bias", false)};
  for (size_t block = 0; block < types.size(); ++block) {
    if (types[block] == kConvolution) spec.blocks[block].front().mixer = convolution;
  }
}

int64_t lfm2_mlp_width(const Config& config) {
  const int64_t given =
      config.integer("block_ff_dim", config.integer("intermediate_size", kLfm2Defaults.mlp_width));
  if (!config.value("block_auto_adjust_ff_dim", true)) return given;
  const double factor = config.value("block_ffn_dim_multiplier", 1.0);
  const int64_t multiple = config.integer("block_multiple_of", 256);
  const double width = std::trunc(factor * std::trunc(2 * static_cast<double>(given) / 3));
  require(width >= 1 && width <= limits::kExtent && multiple >= 1 && multiple <= limits::kExtent,
          "the MLP width cannot be {} in multiples of {}", width, multiple);
  return round_up(static_cast<int64_t>(width), multiple);
}

ModelSpec read_lfm2(const Config& config) {
  ModelSpec spec = read_llama_style_spec(config, kLfm2Defaults, {.query_key_norm = true});
  spec.tied_head = config.value("tie_embedding", spec.tied_head);
  const int64_t mlp_width = lfm2_mlp_width(config);
  for (MlpSpec* mlp : spec.mixers<MlpSpec>()) mlp->width = mlp_width;
  const Json attending = config.value("full_attn_idxs", Json());
  const auto usual = [&](int64_t block) {
    return attending.is_null() || std::ranges::count(attending, Json(block)) > 0 ? kFullAttention
                                                                                 : kConvolution;
  };
  read_shared_keys(
      config, read_layer_types(config, spec.layers(), std::span(kTypes).first(2), usual), 3, spec);
  return spec;
}

RopeSpec lfm3_rope(const Config& config, bool slides, int64_t head_size) {
  if (!config.has("rope_parameters"))
    return slides ? RopeSpec() : RopeSpec{kFullTheta, {.turning_pairs = head_size / 4}};
  const Json by_type = config.value("rope_parameters", Json::object_t());
  const char* type = slides ? kSlidingAttention : kFullAttention;
  require(Config(by_type).has(type), "rope_parameters has no {}", type);
  int64_t positions = 0;  // No scaling that it takes changes them.
  return read_rope(Config({{"rope_parameters", by_type[type]}}),
                   config.value("rope_theta", kFullTheta), head_size, positions, kLfm3Rope);
}

ModelSpec read_lfm3(const Config& config) {
  config.expect("rope_scaling", nullptr);
  config.expect("partial_rotary_factor", 1);
  const bool bias = config.value("attention_bias", false);
  ModelSpec spec = read_llama_style_spec(
      config, kLfm3Defaults,
      {.query_key_norm = true,
       .qkv_bias = bias,
       .output_bias = bias,
       .gate = config.value("use_attention_gate", true) ? AttentionGate::kByHead
                                                        : AttentionGate::kNone});
  const std::vector<std::string> types =
      read_layer_types(config, spec.layers(), kTypes, [](int64_t block) {
        return block % 4 == 2                ? kFullAttention
               : block % 4 == 0 && block > 0 ? kSlidingAttention
                                             : kConvolution;
      });
  const int64_t window = config.nullable_integer("sliding_window", 256).value_or(0);
  for (size_t block = 0; AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    for (BranchSpec& branch : spec.blocks[block])
      branch.output_norm = config.value("use_sandwich_norm", true);
    const std::string& type = types[block++];
    if (type == kConvolution) continue;
    const bool slides = type == kSlidingAttention;
    require(!slides || window >= 1, "sliding_window cannot be {}", window);
    attention->window = slides ? window : 0;
    attention->rope = lfm3_rope(config, slides, attention->head_size);
  }
  read_shared_keys(config, types, 7, spec);
  spec.norm_epsilon = config.value("rms_norm_eps", spec.norm_epsilon);
  return spec;
}

ConvolutionSpec convolution_of(const ModelSpec& spec) {
  const std::vector<const ConvolutionSpec*> all = spec.mixers<ConvolutionSpec>();
  return all.empty() ? ConvolutionSpec{3} : *all.front();
}

void write_shared_keys(const ModelSpec& spec, const LlamaStyleDefaults& keys,
                       ConfigWriter& config) {
  write_llama_style_config(spec, config, keys);
  write_layer_types(spec, kConvolution, config);
  config.set_real("norm_eps", spec.norm_epsilon);
  config.set("conv_L_cache", convolution_of(spec).taps);
  config.set("conv_bias", convolution_of(spec).bias);
  // The default may lie outside the vocabulary, which transformers refuses.
  config.set("pad_token_id", nullptr);
}

void write_lfm2(const ModelSpec& spec, ConfigWriter& config) {
  write_shared_keys(spec, kLfm2Defaults, config);
  config.set("block_auto_adjust_ff_dim", false);
}

void write_lfm3(const ModelSpec& spec, ConfigWriter& config) {
  write_shared_keys(spec, kLfm3Defaults, config);
  const AttentionSpec& first = *spec.mixers<AttentionSpec>().front();
  config.set("attention_bias", first.qkv_bias);
  config.set("use_attention_gate", first.gate != AttentionGate::kNone);
  config.set("use_sandwich_norm", spec.blocks.front().front().output_norm);
  Json ropes;
  for (const AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    const bool slides = attention->window > 0;
    ropes[slides ? kSlidingAttention : kFullAttention] =
        rope_parameters(attention->rope.value_or(RopeSpec()), attention->head_size, kLfm3Rope);
    if (slides) config.set("sliding_window", attention->window);
  }
  config.set("rope_parameters", ropes);
}

// A block without key heads is a convolution.
GgufForm::Numbers shared_gguf_keys(const ModelSpec& spec, const GgufForm& form) {
  if (convolution_of(spec).bias) form.refuse("convolution bias");
  std::vector<int32_t> kv_heads(spec.layers());
  for (int64_t block = 0; block < spec.layers(); ++block) {
    if (const AttentionSpec* attention = spec.attention_of(block))
      kv_heads[block] = static_cast<int32_t>(attention->kv_heads);
  }
  return {{"attention.head_count_kv", kv_heads}, {"shortconv.l_cache", convolution_of(spec).taps}};
}

GgufForm::Numbers lfm2_gguf_keys(const ModelSpec& spec) {
  const AttentionSpec& first = *spec.mixers<AttentionSpec>().front();
  if (first.heads * first.head_size != spec.width)
    kLfm2Interchange.gguf.refuse("head_dim of its own");
  return shared_gguf_keys(spec, kLfm2Interchange.gguf);
}

GgufForm::Numbers lfm3_gguf_keys(const ModelSpec& spec) {
  const GgufForm& form = kLfm3Interchange.gguf;
  GgufForm::Numbers keys = shared_gguf_keys(spec, form);
  std::vector<bool> slides(spec.layers());
  bool has_full = false;
  for (int64_t block = 0; block < spec.layers(); ++block) {
    const AttentionSpec* attention = spec.attention_of(block);
    if (attention == nullptr) continue;
    const RopeSpec rope = attention->rope.value_or(RopeSpec());
    if (attention->qkv_bias) form.refuse("attention bias");
    if (attention->gate == AttentionGate::kNone) form.refuse("attention without a gate");
    if (rope.scaling.kind != RopeScaling::Kind::kNone) form.refuse("scaling of RoPE");
    slides[block] = attention->window > 0;
    has_full = has_full || !slides[block];
    if (!slides[block]) continue;
    if (rope.scaling.turning_pairs != 0) form.refuse("proportional RoPE for sliding blocks");
    keys["attention.sliding_window"] = attention->window;
    keys["rope.freq_base_swa"] = rope.theta;
  }
  if (!has_full || !keys.contains("attention.sliding_window"))
    form.refuse("model without both sliding and full attention");
  keys["attention.sliding_window_pattern"] = slides;
  return keys;
}

void read_shared_gguf_keys(const GgufForm::Lookup& lookup, Json& config) {
  const std::vector<double> kv_heads = lookup.list("attention.head_count_kv");
  const std::vector<double> slides = lookup.list("attention.sliding_window_pattern");
  require(slides.empty() || slides.size() == kv_heads.size(),
          "attention.sliding_window_pattern has {} entries for {} layers", slides.size(),
          kv_heads.size());
  Json& types = config["layer_types"] = Json::array();
  for (size_t block = 0; block < kv_heads.size(); ++block) {
    types.push_back(kv_heads[block] == 0                    ? kConvolution
                    : !slides.empty() && slides[block] != 0 ? kSlidingAttention
                                                            : kFullAttention);
  }
  config["conv_L_cache"] = std::llround(lookup("shortconv.l_cache").value_or(0));
  config["norm_eps"] = config["rms_norm_eps"];
}

void read_lfm2_gguf_keys(const GgufForm::Lookup& lookup, Json& config) {
  read_shared_gguf_keys(lookup, config);
  if (lookup("attention.sliding_window").value_or(0) != 0)
    fail(ErrorCode::kUnsupported, "lfm2.attention.sliding_window is not supported");
  config["block_auto_adjust_ff_dim"] = false;
}

// Which pairs of the full blocks turn is in a tensor, which is applied later.
void read_lfm3_gguf_keys(const GgufForm::Lookup& lookup, Json& config) {
  read_shared_gguf_keys(lookup, config);
  config["sliding_window"] = std::llround(lookup("attention.sliding_window").value_or(0));
  config["use_sandwich_norm"] = lookup.has_tensor("blk.0.post_attention_norm.weight");
  const Json sliding = {{"rope_theta", lookup("rope.freq_base_swa").value_or(RopeSpec().theta)}};
  config["rope_parameters"] = {{kFullAttention, config["rope_parameters"]},
                               {kSlidingAttention, sliding}};
}

}  // namespace
}  // namespace lfm

const Family kLfm2 = {lfm::read_lfm2, lfm::rename, lfm::kStoredNames};
const Interchange kLfm2Interchange = {"Lfm2ForCausalLM",
                                      lfm::write_lfm2,
                                      {.architecture = "lfm2",
                                       .final_norm = "token_embd_norm",
                                       .own_keys = lfm::lfm2_gguf_keys,
                                       .read_own_keys = lfm::read_lfm2_gguf_keys},
                                      lfm::kStoredEnds};

const Family kLfm3 = {lfm::read_lfm3, lfm::rename, std::span(lfm::kStoredNames).subspan(3)};
const Interchange kLfm3Interchange = {"Lfm3ForCausalLM",
                                      lfm::write_lfm3,
                                      {.architecture = "lfm3",
                                       .has_windows = true,
                                       .masks_rope_pairs = true,
                                       .own_keys = lfm::lfm3_gguf_keys,
                                       .read_own_keys = lfm::read_lfm3_gguf_keys},
                                      lfm::kStoredEnds};

}  // namespace ingot::runtime
