// There are two forms. The flat one, of version 1, states one block that all are like but for their
// windows. The other lists each block's branches, with the same keys for their mixers.

#include "runtime/model/spec_json.h"

#include <algorithm>

#include "runtime/model/encoder_json.h"
#include "runtime/model/json_fields.h"

namespace ingot::runtime {
namespace {

constexpr Names<bool, 2> kLearnsPositions = {{{false, "rotary"}, {true, "learned"}}};
// By the index in BranchSpec::Mixer.
constexpr Names<size_t, 5> kMixers = {
    {{0, "attention"}, {1, "mlp"}, {2, "convolution"}, {3, "delta_net"}, {4, "layer_input"}}};
constexpr Names<AttentionGate, 2> kGates = {
    {{AttentionGate::kByHead, "head"}, {AttentionGate::kByElement, "element"}}};
constexpr Names<NormKind, 2> kNorms = {{{NormKind::kRms, "rms"}, {NormKind::kLayer, "layer"}}};
constexpr Names<Activation, 3> kActivations = {{{Activation::kSilu, "silu"},
                                                {Activation::kGeluTanh, "gelu_tanh"},
                                                {Activation::kGelu, "gelu"}}};
constexpr Names<RopeScaling::Kind, 5> kRopeKinds = {{{RopeScaling::Kind::kNone, "none"},
                                                     {RopeScaling::Kind::kLinear, "linear"},
                                                     {RopeScaling::Kind::kLlama3, "llama3"},
                                                     {RopeScaling::Kind::kYarn, "yarn"},
                                                     {RopeScaling::Kind::kLong, "long"}}};

void visit_model(auto& spec, const auto& field) {
  field("/family", spec.family);
  field("/vocabulary", spec.vocabulary);
  field("/width", spec.width);
  field("/max_positions", spec.max_positions);
  field("/positions", spec.learned_positions, kLearnsPositions);
  field("/norm", spec.norm, kNorms);
  field("/norm_epsilon", spec.norm_epsilon);
  field("/tied_head", spec.tied_head);
}

void visit_attention(auto& attention, const auto& field) {
  field("/heads", attention.heads);
  field("/kv_heads", attention.kv_heads);
  field("/head_size", attention.head_size);
  field("/query_key_norm", attention.query_key_norm);
  field("/qkv_bias", attention.qkv_bias);
  field("/attention_output_bias", attention.output_bias);
}

void visit_rope(auto& rope, const auto& field) {
  field("/rope_theta", rope.theta);
  field("/rope_scaling/kind", rope.scaling.kind, kRopeKinds);
  field("/rope_scaling/factor", rope.scaling.factor);
  field("/rope_scaling/original_positions", rope.scaling.original_positions);
  field("/rope_scaling/slow_turns", rope.scaling.slow_turns);
  field("/rope_scaling/fast_turns", rope.scaling.fast_turns);
  field("/rope_scaling/attention_factor", rope.scaling.attention_factor);
}

void visit_mlp(auto& mlp, const auto& field) {
  field("/mlp_width", mlp.width);
  field("/activation", mlp.activation, kActivations);
  field("/gated_mlp", mlp.gated);
  field("/mlp_bias", mlp.bias);
}

void visit_convolution(auto& convolution, const auto& field) {
  field("/taps", convolution.taps);
  field("/convolution_bias", convolution.bias);
}

void visit_delta_net(auto& net, const auto& field) {
  field("/taps", net.taps);
  field("/key_heads", net.shape.key_heads);
  field("/value_heads", net.shape.value_heads);
  field("/key_size", net.shape.key_size);
  field("/value_size", net.shape.value_size);
}

void visit_layer_input(auto& input, const auto& field) {
  field("/input_width", input.width);
  field("/activation", input.activation, kActivations);
}

void write_mixer(const LayerInputSpec& input, Json& json) {
  visit_layer_input(input, FieldWriter{json});
}

void write_mixer(const ConvolutionSpec& convolution, Json& json) {
  visit_convolution(convolution, FieldWriter{json});
}

void write_mixer(const DeltaNetSpec& net, Json& json) { visit_delta_net(net, FieldWriter{json}); }

void write_mixer(const MlpSpec& mlp, Json& json) {
  visit_mlp(mlp, FieldWriter{json});
  if (mlp.hadamard) json["mlp_hadamard"] = true;
}

MlpSpec read_mlp(const Json& json) {
  MlpSpec mlp = {.hadamard = json.value("mlp_hadamard", false)};
  visit_mlp(mlp, FieldReader{json});
  return mlp;
}

// With the keys that only the listed form has. Each is left out where it has no effect.
void write_whole_rope(const RopeSpec& rope, Json& json) {
  visit_rope(rope, FieldWriter{json});
  if (rope.partial != 0) json["rope_partial"] = rope.partial;
  if (rope.scaling.growth != 0) json["rope_growth"] = rope.scaling.growth;
  if (rope.scaling.turning_pairs != 0) json["rope_turning_pairs"] = rope.scaling.turning_pairs;
  if (rope.scaling.kind != RopeScaling::Kind::kLong) return;
  json["rope_short_divisors"] = rope.scaling.short_divisors;
  json["rope_long_divisors"] = rope.scaling.long_divisors;
}

void read_rest_of_rope(const Json& json, RopeSpec& rope) {
  rope.partial = integer_of(json.value("rope_partial", Json(0)));
  rope.scaling.turning_pairs = integer_of(json.value("rope_turning_pairs", Json(0)));
  rope.scaling.growth = json.value("rope_growth", 0.0f);
  rope.scaling.short_divisors = json.value("rope_short_divisors", std::vector<float>());
  rope.scaling.long_divisors = json.value("rope_long_divisors", std::vector<float>());
}

void write_mixer(const AttentionSpec& attention, Json& json) {
  visit_attention(attention, FieldWriter{json});
  json["window"] = attention.window;
  if (attention.rope) write_whole_rope(*attention.rope, json);
  if (attention.score_scale) json["score_scale"] = *attention.score_scale;
  if (attention.gate != AttentionGate::kNone) FieldWriter{json}("/gate", attention.gate, kGates);
  if (attention.value_norm) json["value_norm"] = true;
  if (attention.shared_block) json["shared_block"] = *attention.shared_block;
}

AttentionSpec read_attention(const Json& json, bool rotates) {
  AttentionSpec attention;
  visit_attention(attention, FieldReader{json});
  if (rotates) visit_rope(attention.rope.emplace(), FieldReader{json});
  return attention;
}

// As the flat form has it, which may lose what that cannot say.
void write_flat_blocks(const ModelSpec& spec, Json& json) {
  const std::vector<const AttentionSpec*> attentions = spec.mixers<AttentionSpec>();
  const std::vector<const MlpSpec*> mlps = spec.mixers<MlpSpec>();
  const RopeSpec rope = attentions.front()->rope.value_or(RopeSpec());
  json["layers"] = spec.layers();
  visit_attention(*attentions.front(), FieldWriter{json});
  visit_rope(rope, FieldWriter{json});
  write_mixer(mlps.empty() ? MlpSpec() : *mlps.front(), json);
  std::vector<int64_t> windows(attentions.size());
  std::ranges::transform(attentions, windows.begin(), &AttentionSpec::window);
  if (std::ranges::max(windows) == 0) windows.clear();
  json["windows"] = windows;
}

void read_flat_blocks(const Json& json, ModelSpec& spec) {
  spec.blocks = repeated_blocks(integer_of(json.at("layers")),
                                read_attention(json, !spec.learned_positions), read_mlp(json));
  std::vector<int64_t> windows;
  FieldReader{json}("/windows", windows);
  require(windows.empty() || std::ssize(windows) == spec.layers(),
          "{} windows do not fit {} layers", windows.size(), spec.layers());
  const std::vector<AttentionSpec*> attentions = spec.mixers<AttentionSpec>();
  for (size_t i = 0; i < windows.size(); ++i) attentions[i]->window = windows[i];
}

void write_listed_blocks(const ModelSpec& spec, Json& json) {
  json["embedding_factor"] = spec.embedding_factor;
  json["logit_divisor"] = spec.logit_divisor;
  if (spec.logit_cap != 0) json["logit_cap"] = spec.logit_cap;
  for (const BlockSpec& block : spec.blocks) {
    Json& branches = json["blocks"].emplace_back();
    for (const auto& [mixer, factor, output_norm, scales_stream] : block) {
      Json& branch = branches.emplace_back();
      branch["mixer"] = name_in(kMixers, mixer.index());
      branch["factor"] = factor;
      if (output_norm) branch["output_norm"] = true;
      if (scales_stream) branch["scales_stream"] = true;
      std::visit([&](const auto& kind) { write_mixer(kind, branch); }, mixer);
    }
  }
}

void read_mixer(const Json& json, AttentionSpec& attention) {
  attention = read_attention(json, json.contains("rope_theta"));
  attention.window = integer_of(json.at("window"));
  if (json.contains("score_scale")) attention.score_scale = json["score_scale"].get<float>();
  if (json.contains("gate")) FieldReader{json}("/gate", attention.gate, kGates);
  attention.value_norm = json.value("value_norm", false);
  if (json.contains("shared_block")) attention.shared_block = integer_of(json["shared_block"]);
  if (attention.rope) read_rest_of_rope(json, *attention.rope);
}

BranchSpec read_branch(const Json& json) {
  BranchSpec branch = {.factor = json.at("factor").get<float>(),
                       .output_norm = json.value("output_norm", false),
                       .scales_stream = json.value("scales_stream", false)};
  const size_t kind = value_in(kMixers, json.at("mixer").get<std::string>(), "mixer");
  if (kind == 0) read_mixer(json, branch.mixer.emplace<0>());
  if (kind == 1) branch.mixer.emplace<1>(read_mlp(json));
  if (kind == 2) visit_convolution(branch.mixer.emplace<2>(), FieldReader{json});
  if (kind == 3) visit_delta_net(branch.mixer.emplace<3>(), FieldReader{json});
  if (kind == 4) visit_layer_input(branch.mixer.emplace<4>(), FieldReader{json});
  return branch;
}

void read_listed_blocks(const Json& json, ModelSpec& spec) {
  json.at("embedding_factor").get_to(spec.embedding_factor);
  json.at("logit_divisor").get_to(spec.logit_divisor);
  spec.logit_cap = json.value("logit_cap", 0.0f);
  for (const Json& branches : json["blocks"].get_ref<const Json::array_t&>()) {
    BlockSpec& block = spec.blocks.emplace_back();
    for (const Json& branch : branches.get_ref<const Json::array_t&>())
      block.push_back(read_branch(branch));
  }
}

}  // namespace

int write_spec(const ModelSpec& spec, Json& json) {
  visit_model(spec, FieldWriter{json});
  Json flat = json;
  write_flat_blocks(spec, flat);
  if (spec.encoder) json["encoder"] = json_of(*spec.encoder);
  if (spec.is_recurrent() || read_spec(flat) != spec) {
    write_listed_blocks(spec, json);
    return 2;
  }
  json = std::move(flat);
  const MlpSpec mlp = read_mlp(json);
  return mlp.hadamard || mlp.activation == Activation::kGelu ? 2 : 1;
}

ModelSpec read_spec(const Json& json) {
  ModelSpec spec;
  visit_model(spec, FieldReader{json});
  json.contains("blocks") ? read_listed_blocks(json, spec) : read_flat_blocks(json, spec);
  if (json.contains("encoder")) read_encoder(json["encoder"], spec.encoder.emplace());
  return spec;
}

}  // namespace ingot::runtime
