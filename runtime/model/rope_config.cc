#include "runtime/model/rope_config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <string_view>

#include "core/names.h"

namespace ingot::runtime {
namespace {

using Kind = RopeScaling::Kind;

constexpr Names<Kind, 4> kKinds = {{{Kind::kNone, "default"},
                                    {Kind::kLinear, "linear"},
                                    {Kind::kLlama3, "llama3"},
                                    {Kind::kYarn, "yarn"}}};
constexpr const char* kOriginalPositions = "original_max_position_embeddings";

void refuse_unknown_keys(const Json& object) {
  // The last two are in published models. transformers ignores them, and so does Ingot.
  constexpr auto kKnown = std::to_array<std::string_view>(
      {"rope_type", "type", "rope_theta", "partial_rotary_factor", "factor", kOriginalPositions,
       "low_freq_factor", "high_freq_factor", "beta_slow", "beta_fast", "attention_factor",
       "mscale", "mscale_all_dim", "truncate", "attn_factor", "finetuned"});
  for (const auto& [key, value] : object.items()) {
    if (!value.is_null() && std::ranges::count(kKnown, key) == 0)
      fail(ErrorCode::kUnsupported, "the key {:.80} is not supported", key);
  }
}

float required(const Config& rope, const char* key) {
  require(rope.has(key), "{} is missing", key);
  return rope.value(key, 0.0f);
}

float yarn_attention_factor(const Config& rope, double factor) {
  const auto gain = [&](double weight) { return 1 + 0.1 * weight * std::log(factor); };
  const double above = rope.value("mscale", 0.0);
  const double below = rope.value("mscale_all_dim", 0.0);
  const double implied = above != 0 && below != 0 ? gain(above) / gain(below) : gain(1);
  return rope.value("attention_factor", static_cast<float>(implied));
}

RopeScaling read_scaling(const Config& rope, const Config& model, int64_t max_positions) {
  const char* kind_key = rope.has("rope_type") ? "rope_type" : "type";
  const Kind kind = value_in(kKinds, rope.value<std::string>(kind_key, "default"), kind_key);
  if (kind == Kind::kNone) {
    rope.expect("factor", 1);
    return {};
  }
  const float factor = required(rope, "factor");
  if (kind == Kind::kLinear) return {kind, factor};
  const int64_t original =
      model.integer(kOriginalPositions, rope.integer(kOriginalPositions, max_positions));
  if (kind == Kind::kLlama3) {
    return {kind, factor, original, required(rope, "low_freq_factor"),
            required(rope, "high_freq_factor")};
  }
  rope.expect("truncate", true);
  return {kind,
          factor,
          original,
          rope.value("beta_slow", 1.0f),
          rope.value("beta_fast", 32.0f),
          yarn_attention_factor(rope, factor)};
}

}  // namespace

RopeSpec read_rope(const Config& config, float default_theta, int64_t& max_positions) {
  config.expect("partial_rotary_factor", 1);
  config.expect("rope_interleaved", false);
  const float outer_theta = config.value("rope_theta", default_theta);
  RopeSpec spec = {outer_theta};
  // The older key wins: model cards tell users to add it by hand.
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    const Json object = config.value(key, Json::object_t());
    if (object.empty()) continue;
    with_subject(key, [&] {
      const Config rope(object);
      spec.scaling = read_scaling(rope, config, max_positions);
      spec.scaling.check();
      refuse_unknown_keys(object);
      rope.expect("partial_rotary_factor", 1);
      // transformers takes rope_scaling in place of all of rope_parameters, and so would fall back
      // to a theta that the model was not trained with.
      require(rope.has("rope_theta") || spec.theta == outer_theta,
              "with it, transformers disregards the rope_theta of rope_parameters; move its keys "
              "into rope_parameters");
      spec.theta = rope.value("rope_theta", outer_theta);
    });
  }
  if (const RopeScaling& scaling = spec.scaling; scaling.kind == Kind::kYarn) {
    const double stretched = static_cast<double>(scaling.original_positions) * scaling.factor;
    max_positions =
        std::max(max_positions, static_cast<int64_t>(std::min<double>(stretched, INT32_MAX)));
  }
  return spec;
}

void write_rope(const RopeSpec& rope, ConfigWriter& config) {
  const RopeScaling& scaling = rope.scaling;
  const bool is_yarn = scaling.kind == Kind::kYarn;
  ConfigWriter parameters;
  parameters.set("rope_type", name_in(kKinds, scaling.kind));
  if (is_yarn || scaling.kind == Kind::kLlama3) {
    parameters.set(kOriginalPositions, scaling.original_positions);
    parameters.set_real(is_yarn ? "beta_slow" : "low_freq_factor", scaling.slow_turns);
    parameters.set_real(is_yarn ? "beta_fast" : "high_freq_factor", scaling.fast_turns);
  }
  if (is_yarn) parameters.set_real("attention_factor", scaling.attention_factor);
  if (scaling.kind != Kind::kNone) {
    parameters.set_real("factor", scaling.factor);
    config.set("rope_scaling", parameters.json());
  }
  parameters.set_real("rope_theta", rope.theta);
  config.set_real("rope_theta", rope.theta);
  config.set("rope_parameters", parameters.json());
}

}  // namespace ingot::runtime
