#include "ptq/plan.h"
#include "core/testing.h"
#include "ptq/grid_names.h"
#include "ptq/testing.h"
#include "runtime/model/hugging_face.h"

namespace ingot::ptq {
namespace {

using namespace ingot::testing;

Plan plan_for(const std::string& text, const std::string& model = "tiny_llama") {
  return plan_of(recipe_of(text), runtime::read_hugging_face_folder("testdata/" + model).info.spec);
}

std::string name_of(const std::optional<QuantSpec>& grid) {
  return grid ? to_string(*grid) : "none";
}

TEST(Plan, TheLastMatchingRuleWins) {
  const Plan plan = plan_for(R"(preset: "int4"
      rules { layers: "*.mlp.*" preset: "int8dq" outputs: "fp8/tensor" }
      rules { layers: "*.1.mlp.up_proj" weights: "none" }
      rules { layers: "*" kv_cache: "int8" }
      rules { layers: "*.0.*" kv_cache: "FP8" })");
  EXPECT_EQ(name_of(plan.layers.at("model.layers.1.self_attn.q_proj").weights), "int4/128");
  EXPECT_EQ(name_of(plan.layers.at("model.layers.0.mlp.up_proj").weights), "int8/row");
  const LayerPlan& last = plan.layers.at("model.layers.1.mlp.up_proj");
  EXPECT_EQ(name_of(last.weights) + " " + name_of(last.inputs) + " " + name_of(last.outputs),
            "none int8/row fp8/tensor");
  EXPECT_THAT(plan.kv_types, ::testing::ElementsAre(DType::kE4m3, DType::kI8));
  EXPECT_TRUE(plan.needs_calibration());
  EXPECT_FALSE(plan.unties_head);
}

TEST(Plan, PresetsHaveTheirMethodsAndGridsThatRulesCanName) {
  for (const std::string_view preset : Scheme::preset_names()) {
    const Plan plan = plan_for(format("preset: '{}'", preset));
    EXPECT_EQ(plan.recipe.method(), preset == "w4a8"          ? "gptq"
                                    : preset == "int8_sq"     ? "smoothquant"
                                    : preset.ends_with("awq") ? "awq"
                                                              : "rtn");
    for (const auto& [name, layer] : plan.layers) {
      ASSERT_TRUE(layer.weights.has_value()) << preset << " leaves " << name << " in float";
      EXPECT_EQ(name_of(weight_grid_named(name_of(layer.weights))), name_of(layer.weights));
      EXPECT_EQ(name_of(activation_grid_named(name_of(layer.inputs))), name_of(layer.inputs));
    }
  }
}

TEST(Plan, ARuleCannotNameTheCacheOfABlockThatHasNone) {
  for (const char* model : {"tiny_lfm2", "tiny_gemma4"}) {
    EXPECT_THAT([&] { plan_for("rules { layers: '*.2.self_attn' kv_cache: 'int8' }", model); },
                FailsWith(ErrorCode::kInvalidArgument, "it matches no KV cache"));
  }
}

TEST(Plan, NamesEachFault) {
  for (const auto& [recipe, message] : std::vector<std::pair<std::string, std::string>>{
           {"rules { layers: '*.fc1' weights: 'int8/row' }", "'*.fc1': it matches no layer"},
           {"rules { layers: '*embed*' inputs: 'int8/row' }", "it matches no layer"},
           {"rules { layers: '*.mlp.*' kv_cache: 'int8' }", "it matches no KV cache"},
           {"rules { layers: '*' }", "it sets nothing"},
           {"rules { layers: '*' weights: 'int7/32' }", "unknown grid 'int7/32'"},
           {"rules { layers: '*' inputs: 'int4/32' }", "unknown grid 'int4/32'"},
           {"preset: 'fp8' group_size: 64", "take no group size"},
           {"preset: 'fp8' weights: 'int8'", "not both"},
           {"# Nothing.", "sets no field"},
           {"weights: 'none' activations: 'int8' method: 'smoothquant'", "needs quantized weights"},
           {"observer: 'guess'", "unknown observer"},
           {"percentile: 99", "needs the percentile observer"},
           {"method: 'smoothquant' smoothing: nan", "smoothing must be"}}) {
    EXPECT_THAT([&] { plan_for(recipe); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr(message)));
  }
}

TEST(Plan, TheExamplesResolve) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("ptq/recipes")) {
    const Plan plan = plan_for(to_text(read_recipe(entry)));
    EXPECT_FALSE(plan.recipe.rules().empty());
    EXPECT_FALSE(plan.unties_head);
    ++count;
  }
  EXPECT_EQ(count, 3);
}

}  // namespace
}  // namespace ingot::ptq
