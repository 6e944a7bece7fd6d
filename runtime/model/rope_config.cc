#include "runtime/model/rope_config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <string_view>
#include <utility>

#include "core/names.h"

namespace ingot::runtime {
namespace {

using Kind = RopeScaling::Kind;

constexpr Names<Kind, 4> kKinds = {{{Kind::kNone, "default"},
                                    {Kind::kLinear, "linear"},
                                    {Kind::kLlama3, "llama3"},
                                    {Kind::kYarn, "yarn"}}};
constexpr Names<Kind, 4> kKindsOfPhi = {{{Kind::kNone, "default"},
                                         {Kind::kLong, "longrope"},
                                         {Kind::kLong, "su"},
                                         {Kind::kLong, "yarn"}}};
constexpr Names<Kind, 2> kProportionalKinds = {
    {{Kind::kNone, "default"}, {Kind::kLinear, "proportional"}}};
constexpr const char* kGrowth = "llama_4_scaling_beta";
constexpr const char* kPartial = "partial_rotary_factor";
constexpr const char* kOriginalPositions = "original_max_position_embeddings";

void refuse_unknown_keys(const Json& object, RopeDialect dialect) {
  // The last three are in published models. transformers ignores them, and so does Ingot.
  constexpr auto kKnown = std::to_array<std::string_view>(
      {"rope_type", "type", "rope_theta", kPartial, "factor", kOriginalPositions, "low_freq_factor",
       "high_freq_factor", "beta_slow", "beta_fast", "attention_factor", "mscale", "mscale_all_dim",
       "truncate", "attn_factor", "finetuned", "max_position_embeddings"});
  for (const auto& [key, value] : object.items()) {
    const bool is_of_dialect =
        (dialect.is_phi && (key == "short_factor" || key == "long_factor")) ||
        (dialect.has_axes && (key == "mrope_section" || key == "mrope_interleaved")) ||
        (dialect.has_growth && key == kGrowth);
    if (!value.is_null() && !is_of_dialect && std::ranges::count(kKnown, key) == 0)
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

RopeScaling read_long_scaling(const Config& rope, const Config& model, int64_t max_positions) {
  // In transformers, Phi's own key wins even where it has its default.
  const int64_t original = model.integer(kOriginalPositions, 4096);
  const double stretch =
      rope.value("factor", static_cast<double>(max_positions) / static_cast<double>(original));
  const double implied = stretch <= 1 ? 1 : std::sqrt(1 + std::log(stretch) / std::log(original));
  return {.kind = Kind::kLong,
          .original_positions = original,
          .attention_factor = rope.value("attention_factor", static_cast<float>(implied)),
          .short_divisors = rope.value("short_factor", std::vector<float>()),
          .long_divisors = rope.value("long_factor", std::vector<float>())};
}

int64_t partial_of(double share, int64_t head_size) {
  const double rotated = std::trunc(share * static_cast<double>(head_size));
  require(share > 0 && share <= 1 && (rotated >= 1 || share == 1), "{} cannot be {}", kPartial,
          share);
  return share == 1 ? 0 : static_cast<int64_t>(rotated);
}

// transformers multiplies this by the head's size and rounds down, so it must not fall short.
double share_of(int64_t partial, int64_t head_size) {
  const double share = static_cast<double>(partial) / static_cast<double>(head_size);
  return share * static_cast<double>(head_size) < static_cast<double>(partial)
             ? std::nextafter(share, 1)
             : share;
}

RopeScaling read_scaling(const Config& rope, const Config& model, int64_t max_positions,
                         RopeDialect dialect) {
  const char* kind_key = rope.has("rope_type") ? "rope_type" : "type";
  const auto name = rope.value<std::string>(kind_key, "default");
  const Kind kind = dialect.is_proportional
                        ? value_in(kProportionalKinds, name, kind_key)
                        : value_in(dialect.is_phi ? kKindsOfPhi : kKinds, name, kind_key);
  if (dialect.is_proportional && rope.value("factor", 1.0f) == 1) return {};
  if (kind == Kind::kLong) return read_long_scaling(rope, model, max_positions);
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

RopeSpec read_rope(const Config& config, float default_theta, int64_t head_size,
                   int64_t& max_positions, RopeDialect dialect) {
  if (!dialect.is_partial()) config.expect(kPartial, 1);
  const double outer_share = config.value(kPartial, dialect.usual_share);
  double share = outer_share;
  config.expect("rope_interleaved", false);
  const float outer_theta = config.value("rope_theta", default_theta);
  RopeSpec spec = {outer_theta};
  // The older key wins: model cards tell users to add it by hand.
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    const Json object = config.value(key, Json::object_t());
    if (object.empty()) continue;
    with_subject(key, [&] {
      const Config rope(object);
      spec.scaling = read_scaling(rope, config, max_positions, dialect);
      refuse_unknown_keys(object, dialect);
      spec.scaling.growth = rope.value(kGrowth, 0.0f);
      if (spec.scaling.growth != 0 && spec.scaling.original_positions == 0)
        spec.scaling.original_positions = rope.integer(kOriginalPositions, 0);
      spec.scaling.check();
      if (!dialect.is_partial() && !dialect.is_proportional) rope.expect(kPartial, 1);
      // transformers takes rope_scaling in place of all of rope_parameters, and so would fall back
      // to a theta that the model was not trained with.
      for (const auto& [own_key, differs] :
           {std::pair("rope_theta", spec.theta != outer_theta), {kPartial, share != outer_share}}) {
        require(rope.has(own_key) || !differs,
                "with it, transformers disregards the {} of rope_parameters; move its keys "
                "into rope_parameters",
                own_key);
      }
      spec.theta = rope.value("rope_theta", outer_theta);
      share = rope.value(kPartial, outer_share);
    });
  }
  spec.partial = partial_of(share, head_size);
  if (dialect.is_proportional) {
    require(spec.partial != 1, "{} cannot be {}", kPartial, share);
    spec.scaling.turning_pairs = std::exchange(spec.partial, 0) / 2;
  }
  if (const RopeScaling& scaling = spec.scaling; scaling.kind == Kind::kYarn) {
    const double stretched = static_cast<double>(scaling.original_positions) * scaling.factor;
    max_positions =
        std::max(max_positions, static_cast<int64_t>(std::min<double>(stretched, INT32_MAX)));
  }
  return spec;
}

Json rope_parameters(const RopeSpec& rope, int64_t head_size, RopeDialect dialect) {
  const RopeScaling& scaling = rope.scaling;
  const bool is_yarn = scaling.kind == Kind::kYarn;
  const bool is_long = scaling.kind == Kind::kLong;
  ConfigWriter parameters;
  parameters.set("rope_type", name_in(is_long ? kKindsOfPhi : kKinds, scaling.kind));
  parameters.set_real("rope_theta", rope.theta);
  if (scaling.original_positions != 0 || dialect.has_growth)
    parameters.set(kOriginalPositions, std::max<int64_t>(scaling.original_positions, 1));
  if (is_yarn || scaling.kind == Kind::kLlama3) {
    parameters.set_real(is_yarn ? "beta_slow" : "low_freq_factor", scaling.slow_turns);
    parameters.set_real(is_yarn ? "beta_fast" : "high_freq_factor", scaling.fast_turns);
  }
  if (is_yarn || is_long) parameters.set_real("attention_factor", scaling.attention_factor);
  if (is_long) {
    parameters.set("short_factor", scaling.short_divisors);
    parameters.set("long_factor", scaling.long_divisors);
  } else if (scaling.kind != Kind::kNone) {
    parameters.set_real("factor", scaling.factor);
  }
  if (dialect.has_growth) parameters.set_real(kGrowth, scaling.growth);
  if (dialect.is_partial()) parameters.set(kPartial, share_of(rope.rotated(head_size), head_size));
  if (dialect.is_proportional && (scaling.turning_pairs != 0 || scaling.kind == Kind::kLinear))
    parameters.set("rope_type", name_in(kProportionalKinds, Kind::kLinear));
  if (scaling.turning_pairs != 0)
    parameters.set(kPartial, share_of(2 * scaling.turning_pairs, head_size));
  return parameters.json();
}

void write_rope(const RopeSpec& rope, int64_t head_size, ConfigWriter& config,
                RopeDialect dialect) {
  Json parameters = rope_parameters(rope, head_size, dialect);
  config.set("rope_parameters", parameters);
  // The older spelling has these outside.
  for (const char* key : {"rope_theta", kPartial}) {
    if (parameters.contains(key)) config.set(key, parameters[key]);
    parameters.erase(key);
  }
  if (rope.scaling.kind == Kind::kLong)
    config.set(kOriginalPositions, rope.scaling.original_positions);
  if (rope.scaling.kind != Kind::kNone) config.set("rope_scaling", parameters);
}

}  // namespace ingot::runtime
