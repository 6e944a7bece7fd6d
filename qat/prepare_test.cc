#include "qat/prepare.h"

#include <numeric>

#include "core/autograd/fixed_grids.h"
#include "core/autograd/ops.h"
#include "core/quant/grids.h"
#include "core/tensor_testing.h"
#include "ptq/quantize_model.h"
#include "ptq/testing.h"
#include "qat/checkpoint.h"
#include "qat/trainer.h"
#include "runtime/cpu/training_backend.h"
#include "runtime/model/identity.h"
#include "runtime/model/model_file.h"
#include "runtime/session.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;
using runtime::Model;
using runtime::ModelData;

constexpr const char* kMixedRecipe = R"(
  method: 'gptq'
  rules { layers: '*.0.mlp.down_proj' weights: 'none' inputs: 'none' }
  rules { layers: '*.1.self_attn.v_proj' preset: 'int8' outputs: 'int8/tensor' }
  rules { layers: 'lm_head' weights: 'int4/32' }
  rules { layers: '*.0.self_attn' kv_cache: 'int8' }
  rules { layers: '*.1.self_attn' kv_cache: 'fp8' })";

class FromAStart : public ::testing::Test {
 protected:
  ModelData quantized(const std::string& recipe) {
    return ptq::quantize_model(original_.data(), ptq::plan_of(recipe_of(recipe), original_.spec()),
                               *backend_, {random_windows(2, 40, 1)});
  }

  static LanguageModel prepared(const ModelData& start, Trained trained = Trained::kAll,
                                Latents place = Latents::kCentred) {
    LanguageModel model(latents_of(start, place));
    prepare(model, start, trained);
    return model;
  }

  ModelData converted(LanguageModel& model) { return convert(model, forward_->threads()).data(); }

  Tensor training_logits(LanguageModel& model) {
    Tape tape(backend_, Tape::Mode::kForwardOnly);
    return model.logits(tape, tokens_, std::ssize(tokens_)).value();
  }

  Tensor shipped_logits(const ModelData& model) {
    return runtime::Session(Model(model), {.backend = forward_, .chunk = 7}).feed_all(tokens_);
  }

  BatchSource batches() const { return text_batches(random_windows(1, 33, 3).front(), {2, 16, 0}); }

  std::shared_ptr<TrainingBackend> backend_ = cpu::make_training_backend({2});
  std::shared_ptr<Backend> forward_ = forward_of(backend_);
  Model original_ = Model::open("testdata/tiny_llama");
  std::vector<int32_t> tokens_ = random_windows(1, 20, 2).front();
};

TEST_F(FromAStart, EveryRecipeKeepsItsStartAndThenShipsWhatItTrained) {
  std::vector<std::string> recipes = {kMixedRecipe, kManyGrids,
                                      "weights: 'int4' activations: 'int8'"};
  for (const std::string_view preset : Scheme::preset_names())
    recipes.push_back(format("preset: '{}'", preset));
  for (const std::string& method : ptq::method_names())
    recipes.push_back(
        format("method: '{}' rules {{ layers: '*' weights: 'nf4/32' inputs: 'none' }}", method));
  for (const std::string& recipe : recipes) {
    SCOPED_TRACE(recipe);
    const ModelData start = quantized(recipe);
    LanguageModel model = prepared(start);
    EXPECT_EQ(runtime::identity_of(converted(model)),
              runtime::identity_of(start.with_float_type(DType::kF32)));
    EXPECT_TRUE(Identical(shipped_logits(converted(model)), shipped_logits(start)));
    LanguageModel spread = prepared(start, Trained::kAll, Latents::kSpread);
    EXPECT_EQ(runtime::identity_of(converted(spread)), runtime::identity_of(converted(model)));

    Trainer trainer(model, batches(), backend_,
                    {.steps = 8, .learning_rate = 3e-3f, .scale_learning_rate = 0.01f});
    const float first_loss = trainer.step();
    while (trainer.steps_done() < 7) trainer.step();
    EXPECT_LT(trainer.step(), first_loss);
    EXPECT_TRUE(Identical(training_logits(model), shipped_logits(converted(model))));
  }
}

TEST_F(FromAStart, TrainingScalesChangesNoCodeAndKeepsNoMomentsForThem) {
  const ModelData start = quantized("method: 'gptq'");
  LanguageModel model = prepared(start, Trained::kScales);
  Trainer trainer(model, batches(), backend_,
                  {.steps = 3, .learning_rate = 0.1f, .scale_learning_rate = 0.05f});
  while (trainer.steps_done() < 3) trainer.step();
  for (const auto& [name, weight] : converted(model).parameters) {
    const Weight& before = start.parameters.at(name);
    EXPECT_EQ(trainer.optimizer_state().moments.contains(name + ".mean"), weight.dense() != nullptr)
        << name;
    if (weight.packed() == nullptr) continue;
    EXPECT_TRUE(Identical(weight.packed()->codes(), before.packed()->codes())) << name;
    EXPECT_FALSE(Identical(weight.packed()->scales(), before.packed()->scales())) << name;
  }
}

TEST_F(FromAStart, TheCodeRateCountsInEachWeightsOwnGridStep) {
  const std::string name = "model.layers.0.mlp.up_proj.weight";
  const ModelData start = quantized("preset: '8da4w'");
  const PackedMatrix& packed = *start.parameters.at(name).packed();
  LanguageModel model = prepared(start);
  Trainer(model, batches(), backend_,
          {.steps = 1, .learning_rate = 1e-9f, .code_learning_rate = 0.25f})
      .step();
  // Adam's first step is as long as its rate.
  const Tensor before = latent_values(packed);
  const Tensor after = model.parameters().at(name).value();
  std::vector<int8_t> codes(packed.columns());
  std::vector<Grid> grids(packed.columns() / 32);
  packed.read_row(5, codes.data(), grids.data());
  for (const int column : {3, 40}) {
    EXPECT_NEAR(std::abs(after.row(5)[column] - before.row(5)[column]) / grids[column / 32].scale,
                0.25, 0.01);
  }
}

TEST_F(FromAStart, ATenthOfAStepChangesATenthOfTheSpreadCodesAndNoCentredOne) {
  const std::string name = "model.layers.0.mlp.up_proj.weight";
  const ModelData start = quantized("preset: '8da4w'");
  const Tensor before = latent_values(*start.parameters.at(name).packed());
  const auto share_changed = [&](Latents place) {
    LanguageModel model = prepared(start, Trained::kAll, place);
    Trainer(
        model, batches(), backend_,
        {.steps = 1, .learning_rate = 1e-9f, .scale_learning_rate = 0, .code_learning_rate = 0.1f})
        .step();
    const Tensor after = latent_values(*converted(model).parameters.at(name).packed());
    return std::inner_product(before.values().begin(), before.values().end(), after.data(), 0.0,
                              std::plus(), std::not_equal_to()) /
           static_cast<double>(before.size());
  };
  EXPECT_EQ(share_changed(Latents::kCentred), 0);
  EXPECT_NEAR(share_changed(Latents::kSpread), 0.1, 0.02);
}

TEST_F(FromAStart, ACheckpointGoesOnToTheSameBits) {
  const auto folder = scratch_folder();
  for (const Trained trained : {Trained::kAll, Trained::kScales}) {
    LanguageModel model = prepared(quantized(kMixedRecipe), trained);
    Trainer trainer(model, batches(), backend_, {2, 0.01f});
    trainer.step();
    TrainerState state;
    state.mutable_run()->set_train(trained == Trained::kAll ? "all" : "scales");
    write_checkpoint(folder, model, trainer.optimizer_state(), state);
    trainer.step();
    Checkpoint saved = read_checkpoint(folder);
    Trainer(saved.model, batches(), backend_, {2, 0.01f, nullptr, &saved.optimizer}).step();
    EXPECT_EQ(runtime::identity_of(converted(saved.model)), runtime::identity_of(converted(model)));
  }
}

TEST_F(FromAStart, ALearnedScaleSurvivesSavingAndConverting) {
  const std::string layer = "model.layers.0.mlp.up_proj";
  const ModelData start = quantized("preset: '8da4w'");
  LanguageModel model = prepared(start);
  model.parameters().at(layer + ".scale_factors").mutable_value().data()[0] = 0.5f;
  const auto folder = scratch_folder();
  write_checkpoint(folder, model, {}, {});
  Checkpoint saved = read_checkpoint(folder);
  convert(saved.model, forward_->threads()).save(folder / "model.ingot");
  const auto first_scale = [&](const ModelData& data) {
    return data.parameters.at(layer + ".weight").packed()->scales().data()[0];
  };
  EXPECT_EQ(first_scale(Model::open(folder / "model.ingot").data()), first_scale(start) / 2);
}

// The row's range gives a scale of 1 and an odd zero point. Adding that before rounding would send
// each tie the other way.
TEST_F(FromAStart, TrainingAndTheKernelRoundTiesBeforeTheZeroPoint) {
  const QuantSpec inputs = *Scheme::preset("8da4w").linear.inputs;
  Tensor x = Tensor::zeros(DType::kF32, {1, 32});
  std::ranges::copy(std::array{0.5f, 1.5f, 2.5f, -129.0f, 126.0f}, x.data());
  const Tensor expected = tensor_of<float>({0, 2, 2}, {1, 3});
  EXPECT_TRUE(
      std::ranges::equal(backend_->product_factor(x, inputs).values().first(3), expected.values()));
  Tensor codes = Tensor::zeros(DType::kI8, {3, 32});
  for (int i = 0; i < 3; ++i) codes.row<int8_t>(i)[i] = 1;
  const LinearWeights layer = {
      .weight = pack_codes(Scheme::preset("8da4w").linear.weights, codes, 1), .inputs = inputs};
  Tensor output = nan_tensor({1, 3});
  forward_->linear(x, {{{&layer, &output}}});
  EXPECT_TRUE(Identical(output, expected));
}

TEST_F(FromAStart, ANaNIsNeverShipped) {
  LanguageModel model = prepared(quantized("method: 'rtn'"));
  model.parameters().at("model.layers.1.mlp.down_proj.weight").mutable_value().row(3)[40] = NAN;
  EXPECT_THAT([&] { converted(model); }, FailsWith(ErrorCode::kNumeric, "down_proj: row 3"));
}

// The factors are powers of two, which f16 units take exactly.
TEST_F(FromAStart, AFactorOfTwoLevelsScalesItsWholeSuperGroup) {
  for (const QuantSpec& grid : {grids::byte_scaled(NumberFormat::kNl3), grids::kQ3K, grids::kQ4K}) {
    const PackedMatrix start = backend_->pack(random_tensor({1, 320}, 1), grid);
    const Tensor latent = latent_values(start);
    const Tensor gradient = random_tensor({1, 320}, 2);
    const int64_t supers = grid.supers(320);
    Tensor factors = tensor_of(std::vector<float>(supers, 2), {1, supers});
    const auto output = [&] {
      const Tensor values = latent_values(backend_->repack(start, latent, factors));
      return std::inner_product(values.data(), values.data() + 320, gradient.data(), 0.0);
    };
    Tensor actual = nan_tensor({1, supers});
    backend_->factor_gradient(backend_->repack(start, latent, factors), factors, gradient, actual);
    for (int64_t i = 0; i < supers; ++i) {
      const double before = output();
      factors.data()[i] = 4;
      EXPECT_NEAR(actual.data()[i], (output() - before) / 2, 1e-3) << to_string(grid);
    }
  }
}

// The output is linear in each factor and in each input, so a difference is the exact gradient.
TEST_F(FromAStart, GradientsOfScalesAreThoseOfTheShippedLayer) {
  for (const QuantSpec& grid :
       {Scheme::preset("int4wo").linear.weights, Scheme::preset("int8wo").linear.weights,
        grids::symmetric(NumberFormat::kNf4, 64),
        QuantSpec{NumberFormat::kInt3, 64, ScaleRule::kAffine}}) {
    const PackedMatrix start = backend_->pack(random_tensor({1, 150}, 1), grid);
    const Variable latent(latent_values(start));
    const Variable factors = Variable::parameter(random_tensor({1, start.spec().groups(150)}, 2));
    const Variable x = Variable::parameter(random_tensor({1, 150}, 3));
    Tape tape(backend_);
    const auto output = [&] {
      const PackedMatrix packed = backend_->repack(start, latent.value(), factors.value());
      return ops::quantized_linear(tape, ops::scale_columns(tape, x, random_tensor({150}, 4)),
                                   ops::with_learned_scales(tape, latent, factors, packed), {},
                                   packed, {});
    };
    tape.backward(output());
    for (const Variable& parameter : {factors, x}) {
      const int64_t last = parameter.value().size() - 1;
      const Tensor original = parameter.value().clone();
      const float before = output().value().data()[0];
      parameter.mutable_value().data()[last] += 1;
      EXPECT_NEAR(parameter.gradient().data()[last], output().value().data()[0] - before, 1e-4)
          << to_string(grid);
      original.copy_to(parameter.mutable_value());
    }
  }
}

}  // namespace
}  // namespace ingot::qat
