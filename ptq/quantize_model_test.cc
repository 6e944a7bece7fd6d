#include "ptq/quantize_model.h"
#include "core/io/file.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "ptq/calibration.h"
#include "ptq/evaluate.h"
#include "ptq/memory_estimate.h"
#include "ptq/sensitivity.h"
#include "ptq/testing.h"
#include "runtime/cpu/training_backend.h"

namespace ingot::ptq {
namespace {

using namespace ingot::testing;

using runtime::Model;
using runtime::ModelData;

class TinyModel : public ::testing::TestWithParam<std::string> {
 protected:
  ModelData quantized(const std::string& recipe,
                      const Windows& windows = random_windows(16, 48, 1)) {
    return quantize_model(original_, plan_of(recipe_of(recipe), original_.info.spec), *backend_,
                          {windows});
  }

  Tensor logits(const ModelData& model, int64_t chunk = 48, int threads = 2) {
    return runtime::Session(Model(model), {.backend = cpu::make_backend({threads}), .chunk = chunk})
        .feed_all(held_out_);
  }

  double kl(const ModelData& model) {
    const Predictor predictor = predictor_of(Model(model), {forward_});
    return evaluate({&predictor, 1}, predictor_of(Model(original_), {forward_}),
                    random_windows(1, 960, 3)[0], 48, *backend_)
        .models[0]
        .kl.value_or(NAN);
  }

  std::string file_of(const ModelData& model) {
    Model(model).save(path_);
    return read_file(path_);
  }

  // In f32, which every machine multiplies alike.
  ModelData original_ = Model::open("testdata/" + GetParam()).data().with_float_type(DType::kF32);
  std::shared_ptr<TrainingBackend> backend_ = cpu::make_training_backend({2});
  std::shared_ptr<Backend> forward_ = forward_of(backend_);
  std::vector<int32_t> held_out_ = random_windows(1, 48, 2)[0];
  std::filesystem::path path_ = scratch_folder() / "model.ingot";
};

TEST_P(TinyModel, EveryPresetIsPackedSavedAndCloseToFloat) {
  constexpr std::array kFloatMatrices = {"embed_positions",
                                         ".conv.conv.",
                                         ".conv1d.",
                                         ".g_proj.",
                                         ".in_proj_a.",
                                         ".in_proj_b.",
                                         "per_layer_model_projection"};
  for (const std::string_view preset : Scheme::preset_names()) {
    SCOPED_TRACE(preset);
    const ModelData model = quantized(format("preset: '{}'", preset));
    Model(model).save(path_);
    const ModelData read = Model::open(path_).data();
    EXPECT_TRUE(Identical(logits(read), logits(model)));
    EXPECT_NE(read.parameters.contains("lm_head.weight"), read.info.spec.tied_head);
    for (const auto& [name, weight] : read.parameters) {
      const bool stays_float =
          weight.shape().size() == 1 || std::ranges::any_of(kFloatMatrices, [&](const char* part) {
            return name.find(part) != std::string::npos;
          });
      ASSERT_EQ(weight.packed() == nullptr, stays_float) << name;
      if (stays_float) continue;
      EXPECT_EQ(reinterpret_cast<uintptr_t>(weight.packed()->codes().bytes().data()) % 64, 0U);
    }
    const NumberFormat weights = Scheme::preset(preset).linear.weights.format;
    // The tiny models with recurrent layers lose more to inputs with one scale.
    const double for_int8 = preset == "int8" && read.info.spec.is_recurrent() ? 0.015 : 0.01;
    EXPECT_LT(kl(read), weights == NumberFormat::kInt8   ? for_int8
                        : weights == NumberFormat::kE4m3 ? 0.05
                                                         : 0.4);
  }
}

TEST_P(TinyModel, GptqBeatsRoundingOnUnseenTokens) {
  const double gptq = kl(quantized("method: 'gptq'", random_windows(64, 48, 1)));
  // The tiny models with recurrent layers gain less, and no more from further windows.
  EXPECT_LT(gptq,
            (original_.info.spec.is_recurrent() ? 0.9 : 0.75) * kl(quantized("method: 'rtn'")));
  EXPECT_LT(gptq, kl(quantized("method: 'mse'")));
}

TEST_P(TinyModel, IntegerSchemesDoNotDependOnScheduling) {
  for (const char* recipe :
       {"preset: 'int8_sq' rules { layers: '*' kv_cache: 'int8' }", "preset: 'int8dq'",
        "preset: 'mxfp4' rules { layers: '*' kv_cache: 'fp8' }",
        "method: 'rtn' rules { layers: '*.up_proj' weights: 'none' inputs: 'none' }"}) {
    const ModelData model = quantized(recipe);
    EXPECT_TRUE(Identical(logits(model, 1, 1), logits(model))) << recipe;
    EXPECT_TRUE(Identical(logits(model, 13, 5), logits(model))) << recipe;
  }
}

TEST_P(TinyModel, SmoothingAloneChangesNoLogit) {
  const ModelData smoothed = quantized("preset: 'int8_sq'");
  ModelData unrounded = original_;
  for (const auto& [name, scales] : smoothed.parameters) {
    if (!name.ends_with(".input_scales")) continue;
    unrounded.parameters[name] = scales;
    Weight& weight = unrounded.parameters.at(name.substr(0, name.rfind('.')) + ".weight");
    Tensor divided = weight.dense()->clone();
    for (int64_t i = 0; i < divided.size(); ++i)
      divided.data()[i] /= scales.dense()->data()[i % divided.columns()];
    weight = divided;
  }
  EXPECT_GT(unrounded.parameters.size(), original_.parameters.size() + 10);
  EXPECT_TRUE(Near(logits(unrounded), logits(original_), 0, 1e-4));
  const auto table = [](const ModelData& model) {
    return model.parameters.at("model.embed_tokens.weight").packed()->codes();
  };
  EXPECT_TRUE(Identical(table(smoothed), table(quantized("preset: 'int8'"))));
}

TEST_P(TinyModel, DifferentGridsUntieTheHead) {
  const ModelData model =
      quantized(R"(preset: 'int8wo' rules { layers: '*embed_tokens' weights: 'int4/row' }
      rules { layers: 'lm_head' weights: 'int8/row' inputs: 'int8/tensor' outputs: 'int8/tensor' })");
  EXPECT_FALSE(model.info.spec.tied_head);
  EXPECT_EQ(to_string(model.parameters.at("lm_head.weight").packed()->spec()), "int8/row");
  EXPECT_GT(model.activations.at("lm_head").outputs.value_or(QuantSpec()).tensor_scale, 0);
  EXPECT_LT(kl(model), 0.1);
}

TEST_P(TinyModel, PaddingNeverReachesRangesOrHessians) {
  Tensor table = original_.parameters.at("model.embed_tokens.weight").dense()->clone();
  std::fill_n(table.data(), table.columns(), 1e4f);
  original_.parameters["model.embed_tokens.weight"] = table;
  const Windows plain = {random_windows(1, 3, 1)[0], random_windows(1, 17, 2)[0]};
  const std::string recipe = "preset: 'int8' method: 'gptq'";
  const std::string expected = file_of(quantized(recipe, plain));
  for (const int offset : {0, 14}) {
    Windows padded = {std::vector<int32_t>(17), plain[1]};
    std::vector<std::vector<uint8_t>> masks = {std::vector<uint8_t>(17),
                                               std::vector<uint8_t>(17, 1)};
    std::ranges::copy(plain[0], padded[0].begin() + offset);
    std::fill_n(masks[0].begin() + offset, 3, 1);
    EXPECT_TRUE(file_of(quantized(recipe, without_padding(padded, masks))) == expected);
  }
  EXPECT_THAT([] { without_padding({{0, 0}}, {{0, 0}}); },
              FailsWith(ErrorCode::kInvalidArgument, "all padding"));
}

TEST_P(TinyModel, ANaNNamesItsLayer) {
  Weight& gain = original_.parameters.at("model.layers.1.post_attention_layernorm.weight");
  gain = tensor_of(std::vector<float>(gain.rows(), 3e38f), gain.shape());
  for (const char* recipe : {"preset: 'int4_awq'", "preset: 'fp8'"}) {
    EXPECT_THAT([&] { quantized(recipe); },
                FailsWith(ErrorCode::kNumeric, "model.layers.1.mlp.up_proj: its input"));
  }
  gain = nan_tensor(gain.shape());
  EXPECT_THAT([&] { quantized("method: 'rtn'", {}); },
              FailsWith(ErrorCode::kNumeric, "1.post_attention_layernorm"));
}

TEST_P(TinyModel, CalibrationStaysWithinItsMemoryBudget) {
  const auto status_kib = [](const std::string& field) {
    const std::string status = read_file("/proc/self/status");
    return std::stoll(status.substr(status.find(field) + field.size()));
  };
  const Plan plan = plan_of({}, original_.info.spec);
  constexpr int64_t kBudget = 64 << 20;
  // Gemma 4 keeps far more of each token.
  const int64_t many =
      int64_t{512} * 64 /
      std::max<int64_t>(runtime::graph_of(original_.info.spec).streams_width(), 64);
  for (const int64_t count : {int64_t{8}, many}) {
    const QuantizeOptions options = {.windows = random_windows(count, 64, 1),
                                     .memory_budget = kBudget};
    const int64_t before = status_kib("VmRSS:");
    int64_t peak = before;
    QuantizeOptions watched = options;
    watched.progress = [&](int64_t, int64_t) {
      peak = std::max<int64_t>(peak, status_kib("VmRSS:"));
    };
    quantize_model(original_, plan, *backend_, watched);
#ifndef __SANITIZE_ADDRESS__  // Its quarantine keeps freed memory.
    EXPECT_LE((peak - before) * 1024, memory_needed(original_, plan, {count, 64}, 2));
#endif
  }
  const QuantizeOptions impossible = {.windows = random_windows(4096, 64, 1),
                                      .memory_budget = kBudget,
                                      .progress = [](int64_t, int64_t) { FAIL() << "work began"; }};
  EXPECT_THAT([&] { quantize_model(original_, plan, *backend_, impossible); },
              FailsWith(ErrorCode::kInvalidArgument, "MiB of memory, and the budget is 64 MiB"));
}

TEST_P(TinyModel, KeptHistogramsCountTowardsTheBudget) {
  const Plan plan =
      plan_of(recipe_of("preset: 'int8_sq' observer: 'percentile'"), original_.info.spec);
  EXPECT_GT(memory_needed(original_, plan, {1, 8, true}, 1),
            memory_needed(original_, plan, {1, 8, false}, 1) + 13 * 64 * 10240);
}

TEST_P(TinyModel, ACalibrationScopeGivesTheRangesOfItsForwardCalls) {
  const std::string recipe =
      "weights: 'none' activations: 'int8' rules { layers: '*' kv_cache: 'f32' }";
  PendingModel pending = quantize(Model(original_), recipe_of(recipe), backend_);
  EXPECT_THAT([&] { freeze(pending); },
              FailsWith(ErrorCode::kNotFound, "has not observed model.layers.0"));
  const Windows windows = random_windows(4, 20, 1);
  std::optional<runtime::Session> late;
  {
    const Calibration calibration(pending);
    for (const auto& window : windows) calibration.session().feed(window);
    late = calibration.session();
  }
  late->feed(held_out_);
  const ModelData frozen = freeze(pending).data();
  const ModelData by_blocks = quantized(recipe, windows);
  ASSERT_GE(frozen.activations.size(), 12U);
  for (const auto& [name, grids] : frozen.activations) {
    EXPECT_EQ(grids.inputs, by_blocks.activations.at(name).inputs) << name;
  }
}

TEST_P(TinyModel, SensitivityFindsTheCoarseLayer) {
  const ModelData model =
      quantized("preset: 'int8wo' rules { layers: '*.1.mlp.down_proj' weights: 'int4/row' }");
  const auto layers = measure_sensitivity(Model(original_), model, held_out_, 24, backend_);
  ASSERT_GE(layers.size(), 13U);
  for (const LayerSensitivity& layer : layers) {
    EXPECT_EQ(layer.relative_error > 0.03, layer.name == "model.layers.1.mlp.down_proj")
        << layer.name;
  }
}

TEST_P(TinyModel, ASequenceHasTheSameBitsAloneAndInABatch) {
  const Model model(quantized("method: 'rtn'", {}));
  runtime::KvCache other = model.transformer().make_cache(9);
  runtime::KvCache own = model.transformer().make_cache(50);
  runtime::Workspace workspace;
  const Tensor states = model.transformer().states(
      *forward_, {{{&other, std::span(held_out_).last(3)}, {&own, held_out_}}}, workspace);
  Tensor batched = nan_tensor({51, 300});
  model.transformer().logits(*forward_, states, batched);
  EXPECT_TRUE(Identical(batched.slice_rows(3, 48), logits(model.data())));
}

INSTANTIATE_TEST_SUITE_P(Families, TinyModel, ::testing::ValuesIn(tiny_models()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace ingot::ptq
