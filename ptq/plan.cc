#include "ptq/plan.h"

#include <fnmatch.h>

#include <algorithm>

#include "core/names.h"
#include "core/quant/grids.h"
#include "ptq/grid_names.h"

namespace ingot::ptq {
namespace {

using runtime::LayerKind;
using Choice = std::optional<QuantSpec>;

constexpr double kDefaultSmoothing = 0.8;

constexpr Names<RangeRule::Kind, 4> kObservers = {{
    {RangeRule::Kind::kMinMax, "minmax"},
    {RangeRule::Kind::kMovingAverage, "moving_average"},
    {RangeRule::Kind::kPercentile, "percentile"},
    {RangeRule::Kind::kLeastError, "mse"},
}};

constexpr Names<Choice, 4> kQuantoWeights = {{
    {std::nullopt, "none"},
    {grids::kQuantoInt4, "int4"},
    {grids::symmetric(NumberFormat::kInt8, kPerRow), "int8"},
    {grids::symmetric(NumberFormat::kE4m3, kPerRow), "float8"},
}};

constexpr Names<Choice, 3> kQuantoActivations = {{
    {std::nullopt, "none"},
    {grids::per_tensor(NumberFormat::kInt8), "int8"},
    {grids::per_tensor(NumberFormat::kE4m3), "float8"},
}};

struct Defaults {
  LayerPlan linear;
  LayerPlan head;
};

Defaults defaults_of(const Recipe& recipe) {
  if (!recipe.preset().empty()) {
    const Scheme scheme = Scheme::preset(recipe.preset(), recipe.group_size());
    return {{scheme.linear.weights, scheme.linear.inputs},
            {scheme.head.weights, scheme.head.inputs}};
  }
  Defaults result = {{value_in(kQuantoWeights, recipe.weights(), "weights"),
                      value_in(kQuantoActivations, recipe.activations(), "activations")}};
  if (recipe.group_size() != 0) {
    require(recipe.weights() == "int4", "only int4 weights take a group size");
    QuantSpec grouped = grids::kQuantoInt4;
    grouped.group_size = Scheme::preset("int4wo", recipe.group_size()).linear.weights.group_size;
    result.linear.weights = grouped;
  }
  if (result.linear.weights)
    result.head = {grids::kQ8, result.linear.inputs ? Choice(grids::kBlockInt8) : std::nullopt};
  return result;
}

// Whether the rule says anything about a layer of this kind.
bool apply(const Rule& rule, LayerKind kind, LayerPlan& layer) {
  const bool multiplies = kind != LayerKind::kEmbedding;
  if (!rule.preset().empty()) {
    const LayerScheme grids = Scheme::preset(rule.preset()).linear;
    layer.weights = grids.weights;
    if (multiplies) layer.inputs = grids.inputs;
  }
  if (!rule.weights().empty()) layer.weights = weight_grid_named(rule.weights());
  if (multiplies && !rule.inputs().empty()) layer.inputs = activation_grid_named(rule.inputs());
  if (multiplies && !rule.outputs().empty()) layer.outputs = activation_grid_named(rule.outputs());
  return !(rule.preset() + rule.weights()).empty() ||
         (multiplies && !(rule.inputs() + rule.outputs()).empty());
}

void check_rule(const Rule& rule) {
  require(!rule.layers().empty(), "it names no layers");
  LayerPlan trial;
  require(apply(rule, LayerKind::kLinear, trial) || !rule.kv_cache().empty(), "it sets nothing");
  if (!rule.kv_cache().empty()) kv_type_named(rule.kv_cache());
}

void apply_rule(const Rule& rule, bool pins, const runtime::ModelSpec& spec, Plan& plan) {
  const auto matches = [&](const std::string& name) {
    return fnmatch(rule.layers().c_str(), name.c_str(), 0) == 0;
  };
  LayerPlan trial;
  bool grids_used = !apply(rule, LayerKind::kLinear, trial);
  for (auto& [name, layer] : plan.layers) {
    const LayerKind kind = runtime::is_looked_up(name) ? LayerKind::kEmbedding : LayerKind::kLinear;
    if (!matches(name) || !apply(rule, kind, layer)) continue;
    grids_used = true;
    if (pins && !(rule.preset() + rule.weights()).empty()) layer.is_pinned = true;
  }
  require(grids_used,
          "it matches no layer that can take its grids; `inspect` lists their names, of which "
          "learned positions stay in float");
  if (rule.kv_cache().empty()) return;
  require(!spec.encoder, "an encoder has no KV cache");
  bool cache_used = false;
  for (int64_t block = 0; block < spec.layers(); ++block) {
    if (!matches(format("model.layers.{}.self_attn", block))) continue;
    plan.kv_types[block] = kv_type_named(rule.kv_cache());
    const runtime::AttentionSpec* attention = spec.attention_of(block);
    cache_used = cache_used || (attention != nullptr && !attention->shared_block);
  }
  require(cache_used, "it matches no KV cache; they are named model.layers.N.self_attn");
}

void check_budget(const Recipe& recipe) {
  require(recipe.target().empty() || is_for_gguf(recipe), "unknown target '{}'; Ingot knows gguf",
          recipe.target());
  require(recipe.size() >= 0, "a size cannot be {} bytes", recipe.size());
  require(recipe.bits() >= 0 && recipe.bits() <= 32, "a weight cannot take {} bits", recipe.bits());
  require(recipe.size() == 0 || recipe.bits() == 0, "give a size or bits, but not both");
  require(
      !has_budget(recipe) || (recipe.preset() == "w4a8" && recipe.group_size() == kBlockColumns),
      "a size or bits choose the grids themselves, so they take no scheme, weights or group "
      "size; a recipe's rules can fix those of some layers");
}

std::string subject_of(const Rule& rule) { return format("the rule for '{}'", rule.layers()); }

}  // namespace

bool Plan::needs_statistics() const {
  return method->needs_observer || std::ranges::any_of(layers, [](const auto& named) {
           return named.second.calibrates_inputs() || named.second.calibrates_outputs();
         });
}

Recipe resolved(Recipe recipe) {
  const auto or_else = [](const std::string& name, std::string_view fallback) {
    return lower_case(name.empty() ? fallback : name);
  };
  if (recipe.weights().empty() && recipe.activations().empty()) {
    const Scheme scheme = Scheme::preset(or_else(recipe.preset(), "w4a8"), recipe.group_size());
    recipe.set_preset(scheme.name);
    recipe.set_method(or_else(recipe.method(), scheme.method));
    if (scheme.has_few_bits()) recipe.set_group_size(scheme.linear.weights.group_size);
  } else {
    require(recipe.preset().empty(), "give a scheme, or weights and activations, but not both");
    recipe.set_weights(or_else(recipe.weights(), "int8"));
    recipe.set_activations(or_else(recipe.activations(), "none"));
    recipe.set_method(or_else(recipe.method(), "rtn"));
  }
  defaults_of(recipe);
  recipe.set_observer(or_else(recipe.observer(), "minmax"));

  if (value_in(kObservers, recipe.observer(), "observer") == RangeRule::Kind::kPercentile) {
    if (!recipe.has_percentile()) recipe.set_percentile(RangeRule().percentile);
    require(recipe.percentile() > 50 && recipe.percentile() <= 100,
            "the percentile must be above 50 and at most 100, not {}", recipe.percentile());
  } else {
    require(!recipe.has_percentile(), "a percentile needs the percentile observer");
  }
  if (&method_named(recipe.method()) == &kSmoothQuant) {
    if (!recipe.has_smoothing()) recipe.set_smoothing(kDefaultSmoothing);
    require(recipe.smoothing() >= 0 && recipe.smoothing() <= 1, "smoothing must be 0 to 1, not {}",
            recipe.smoothing());
  } else {
    require(!recipe.has_smoothing(), "smoothing needs the smoothquant method");
  }
  for (const auto* rules : {&recipe.mix(), &recipe.rules()}) {
    for (const Rule& rule : *rules) with_subject(subject_of(rule), [&] { check_rule(rule); });
  }
  recipe.set_target(lower_case(recipe.target()));
  check_budget(recipe);
  return recipe;
}

Plan plan_of(const Recipe& given, const runtime::ModelSpec& spec) {
  Plan plan = {resolved(given)};
  const Recipe& recipe = plan.recipe;
  plan.name = recipe.preset().empty()
                  ? format("weights {}, activations {}", recipe.weights(), recipe.activations())
                  : recipe.preset();
  if (has_budget(recipe) || !recipe.mix().empty()) plan.name = "mixed";
  plan.method = &method_named(recipe.method());
  plan.range_rule = {value_in(kObservers, recipe.observer(), "observer"), recipe.percentile()};
  plan.kv_types.assign(spec.layers(), spec.encoder ? DType::kF32 : DType::kF16);
  const Defaults defaults = defaults_of(recipe);
  for (const runtime::LayerSpec& layer : runtime::layers_of(spec)) {
    if (layer.kind == LayerKind::kLinear) plan.layers[layer.name] = defaults.linear;
    if (layer.kind == LayerKind::kLayerTable) plan.layers[layer.name] = {defaults.head.weights};
  }
  plan.layers[runtime::kEmbeddingName] = {defaults.head.weights};
  if (!spec.encoder) plan.layers[runtime::kHeadName] = defaults.head;
  for (const Rule& rule : recipe.mix())
    with_subject(subject_of(rule), [&] { apply_rule(rule, false, spec, plan); });
  for (const Rule& rule : recipe.rules())
    with_subject(subject_of(rule), [&] { apply_rule(rule, true, spec, plan); });
  for (const auto& [name, layer] : plan.layers) {
    require(plan.method != &kSmoothQuant || layer.weights || !layer.inputs ||
                name == runtime::kHeadName,
            "{}: smoothquant needs quantized weights to move the inputs' range into", name);
  }
  plan.unties_head = spec.tied_head && plan.layers[runtime::kEmbeddingName].weights !=
                                           plan.layers[runtime::kHeadName].weights;
  plan.has_one_table = spec.tied_head && !plan.unties_head;
  return plan;
}

Plan weights_alone(Plan plan) {
  plan.method = &kRtn;
  for (auto& [name, layer] : plan.layers) layer.inputs = layer.outputs = std::nullopt;
  return plan;
}

}  // namespace ingot::ptq
