#include "core/autograd/ops.h"
#include "core/io/safetensors.h"
#include "core/quant/grids.h"
#include "ptq/evaluate.h"
#include "ptq/quantize_model.h"
#include "ptq/testing.h"
#include "qat/block_testing.h"
#include "qat/checkpoint.h"
#include "qat/lora.h"
#include "qat/new_tokens.h"
#include "qat/prepare.h"
#include "qat/records_testing.h"
#include "qat/trainer.h"
#include "runtime/cuda/testing.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;
using runtime::Model;

class CudaTraining : public CudaTest {
 protected:
  BatchSource batches(int64_t length) const {
    return text_batches(random_windows(1, 200, 1).front(), {2, length, 0});
  }

  const std::string llama_ = "testdata/tiny_llama";
  const std::string gpt2_ = "testdata/tiny_gpt2";
};

TEST_F(CudaTraining, GradientsArePyTorchs) {
  constexpr int64_t kLength = 40;
  for (const std::string& folder :
       {llama_, gpt2_, std::string("testdata/tiny_qwen35"), std::string("testdata/tiny_gemma4")}) {
    const TensorMap golden = read_safetensors(folder + "/golden.safetensors").tensors;
    Batch batch;
    for (int64_t row = 0; row < 2; ++row) {
      const int32_t* tokens = golden.at("tokens").row<int32_t>(row);
      batch.inputs.insert(batch.inputs.end(), tokens, tokens + kLength);
      batch.targets.insert(batch.targets.end(), tokens + 1, tokens + kLength + 1);
    }
    LanguageModel model = LanguageModel::load(folder);
    model.move_to(&gpu());
    Tape tape(cuda_);
    const Variable loss =
        ops::cross_entropy(tape, model.logits(tape, batch.inputs, kLength), batch.targets);
    tape.backward(loss);
    EXPECT_NEAR(loss.value().data()[0], golden.at("loss").data()[0], 1e-3);
    for (const auto& [name, parameter] : model.parameters()) {
      // A shift of every key changes no attention weight, so its gradient is only noise.
      if (name.starts_with("model.layers.1.") || name.ends_with("k_proj.bias")) continue;
      EXPECT_TRUE(Near(parameter.gradient().on_host(), golden.at("gradient." + name), 0,
                       3 * kBf16Tolerance))
          << name;
    }
  }
}

TEST_F(CudaTraining, RecordsAreKeptApart) {
  // A record's share of the loss scales its gradients before they are rounded to bf16.
  expect_records_apart(Model::open(llama_), cuda_, 3 * kBf16Tolerance);
}

TEST_F(CudaTraining, ANewTokensRowHasTheCpusGradient) {
  std::vector<Tensor> gradients;
  for (const auto& backend : {cpu::make_training_backend({2}), cuda_}) {
    LanguageModel model = LanguageModel::load(llama_);
    prepare(model, Scheme::preset("int8wo"));
    train_new_tokens(model, {{9, 46}});
    Trainer(model, [](int64_t) { return batch_of({{sample_records().front()}}); }, backend,
            {1, 0.01f})
        .compute_gradients();
    gradients.push_back(
        model.parameters().at("model.embed_tokens.token_rows").gradient().on_host());
  }
  EXPECT_GT(largest_magnitude(gradients[0].values()), 0);
  EXPECT_TRUE(Near(gradients[1], gradients[0], 0, 3 * kBf16Tolerance));
}

TEST_F(CudaTraining, TheConvertedFileHasThePreparedModelsBits) {
  const auto path = scratch_folder() / "model.ingot";
  const std::vector<int32_t> tokens = random_windows(2, 35, 2).front();
  std::vector<std::pair<std::string, Scheme>> cases = {{llama_, Scheme::preset("w4a8")},
                                                       {gpt2_, Scheme::preset("8da4w")}};
  if (takes_large_shapes()) {
    for (const char* preset :
         {"w4a8", "8da4w", "int8dq", "mxfp4", "int4wo", "fp8_blockwise_real_quant"}) {
      for (const std::string& folder : {llama_, gpt2_})
        cases.emplace_back(folder, Scheme::preset(preset));
    }
    cases.emplace_back(llama_, Scheme::preset("8da4w", 64));
  }
  for (const auto& [folder, scheme] : cases) {
    LanguageModel model = LanguageModel::load(folder);
    prepare(model, scheme);
    Trainer(model, batches(9), cuda_, {1, 0.01f}).step();
    // Packed on the host, since no forward pass has followed the step.
    convert(model, forward_->threads()).save(path);
    Tape tape(cuda_, Tape::Mode::kForwardOnly);
    const Tensor trained = model.logits(tape, tokens, std::ssize(tokens)).value().on_host();
    for (const int64_t chunk : {1, 13, 35}) {
      runtime::Session session(Model::open(path), {.backend = forward_, .chunk = chunk});
      EXPECT_TRUE(Identical(session.feed_all(tokens).on_host(), trained))
          << folder << " " << scheme.name << ", chunks of " << chunk;
    }
  }
}

TEST_F(CudaTraining, GoesOnFromAPostTrainingResult) {
  const Model original = Model::open(llama_);
  for (const char* recipe : {"preset: 'int8_sq' rules { layers: '*' kv_cache: 'int8' }",
                             "preset: 'w4a8' method: 'rtn' "
                             "rules { layers: '*.q_proj' weights: 'nl3/32/s8' } "
                             "rules { layers: '*.k_proj' weights: 'q5_0' } "
                             "rules { layers: '*.down_proj' weights: 'q4_k' }"}) {
    const runtime::ModelData start =
        ptq::quantize_model(original.data(), ptq::plan_of(recipe_of(recipe), original.spec()),
                            *reference_, {random_windows(1, 20, 1)});
    LanguageModel model(latents_of(start));
    prepare(model, start);
    Trainer(model, batches(5), cuda_, {1, 0.01f}).step();
    const Model shipped = convert(model, forward_->threads());
    const std::vector<int32_t> tokens = random_windows(1, 9, 2).front();
    Tape tape(cuda_, Tape::Mode::kForwardOnly);
    EXPECT_TRUE(Identical(
        runtime::Session(shipped, {.backend = forward_, .chunk = 4}).feed_all(tokens).on_host(),
        model.logits(tape, tokens, std::ssize(tokens)).value().on_host()))
        << recipe;
  }
}

TEST_F(CudaTraining, LoraMergesOnTheHostToWhatTheGpuTrained) {
  LanguageModel model = LanguageModel::load(llama_, LanguageModel::Matrices::kFrozen);
  prepare(model, Scheme::preset("w4a8"));
  add_lora(model, 4);
  const std::vector<int32_t> tokens = random_windows(1, 9, 2).front();
  const auto shipped = [&] {
    runtime::Session session(convert(model, forward_->threads()), {.backend = forward_});
    return session.feed_all(tokens).on_host();
  };
  const Tensor before = shipped();
  Trainer(model, batches(5), cuda_, {1, 0.05f}).step();
  const Tensor after = shipped();
  EXPECT_FALSE(Near(after, before, 0.01));
  Tape tape(cuda_, Tape::Mode::kForwardOnly);
  EXPECT_TRUE(Identical(model.logits(tape, tokens, std::ssize(tokens)).value().on_host(), after));
}

TEST_F(CudaTraining, DistillsAsTheHostDoesAndResumesToTheSameBits) {
  const Model original = Model::open(llama_);
  const auto folder = scratch_folder();
  Teacher teacher(original, forward_);
  const ptq::SampledText text = teacher.write(2, 6, Random(1));
  Batch written = {6, text.tokens, text.next_tokens, text.states};
  const BatchSource source = [&](int64_t /*step*/) { return written; };
  const auto prepared = [&] {
    LanguageModel model(original.data());
    prepare(model, Scheme::preset("w4a8"));
    return model;
  };

  LanguageModel on_host = prepared();
  Teacher host_teacher(original, forward_of(reference_));
  const float expected = Trainer(on_host, source, reference_, {2, 1e-4f, &host_teacher}).step();
  LanguageModel model = prepared();
  Trainer trainer(model, source, cuda_, {2, 1e-4f, &teacher});
  EXPECT_NEAR(trainer.step(), expected, 0.1 * expected);
  write_checkpoint(folder, model, trainer.optimizer_state(), {});
  EXPECT_LT(trainer.step(), expected);

  Checkpoint saved = read_checkpoint(folder);
  Trainer(saved.model, source, cuda_, {2, 1e-4f, &teacher, &saved.optimizer}).step();
  const NamedVariables resumed = saved.model.parameters();
  for (const auto& [name, parameter] : model.parameters()) {
    EXPECT_TRUE(Identical(resumed.at(name).value().on_host(), parameter.value().on_host())) << name;
  }
}

TEST_F(CudaTraining, ANaNWeightIsNeverShipped) {
  // The second grid has no row sums.
  for (const QuantSpec& weights : {grids::kQ4, grids::kQ5}) {
    Scheme scheme = Scheme::preset("w4a8");
    scheme.linear.weights = weights;
    LanguageModel model = LanguageModel::load(llama_);
    prepare(model, scheme);
    model.parameters().at("model.layers.1.mlp.down_proj.weight").mutable_value().row(3)[0] = NAN;
    EXPECT_THAT(([&] { Trainer(model, batches(2), cuda_, {1, 0.01f}).step(); }),
                FailsWith(ErrorCode::kNumeric, "not finite"));
    EXPECT_THAT([&] { convert(model, forward_->threads()); },
                FailsWith(ErrorCode::kNumeric, "down_proj: row 3"));
  }
}

TEST_F(CudaTraining, LeanStepsFollowTheHosts) {
  // Past a tile of the sums in both directions.
  const Shape shape = {70, 300};
  std::vector<Tensor> results;
  for (TrainingBackend* backend : {reference_.get(), cuda_.get()}) {
    Device* device = backend->forward().device();
    const Variable x(Tensor::zeros(DType::kF32, shape, device), true);
    AdamW optimizer({{"x", x}},
                    {.rates = {{"x", {1, {random_tensor({70, 10}, 9), 32}}}}, .is_lean = true});
    for (const uint64_t seed : {1, 2, 3, 4}) {
      x.gradient() = random_tensor(shape, seed).on(device);
      optimizer.narrow_gradient(x, *backend);
      if (seed % 2 == 0) optimizer.step(1, *backend);
    }
    results.push_back(x.value().on_host());
  }
  EXPECT_TRUE(Near(results[1], results[0], 0, 0.04));
}

TEST_F(CudaTraining, ScalesTrainWithoutLatentWeights) {
  const runtime::ModelData start = BlockCase("tiny_llama", 1).quantized("rtn");
  qat::Run settings;
  settings.set_train("scales");
  LanguageModel model = prepared_for(settings, start, start);
  Trainer(model, batches(5), cuda_,
          {.steps = 1, .learning_rate = 1e-3f, .scale_learning_rate = 0.01f})
      .step();
  const Model shipped = convert(model, forward_->threads());
  const std::vector<int32_t> tokens = random_windows(1, 9, 2).front();
  Tape tape(cuda_, Tape::Mode::kForwardOnly);
  EXPECT_TRUE(Identical(runtime::Session(shipped, {.backend = forward_}).feed_all(tokens).on_host(),
                        model.logits(tape, tokens, std::ssize(tokens)).value().on_host()));
  const auto part = [](const runtime::ModelData& of) {
    return of.parameters.at("model.layers.0.mlp.up_proj.weight").packed()->parts();
  };
  EXPECT_TRUE(Identical(part(shipped.data()).codes, part(start).codes));
  EXPECT_FALSE(Identical(part(shipped.data()).scale_units, part(start).scale_units));
}

TEST_F(CudaTraining, DistilsBlocksAsWellAsTheHost) {
  const BlockCase given("tiny_llama", 4);
  const double on_host = given.kl_of(given.distilled(*reference_));
  EXPECT_NEAR(given.kl_of(given.distilled(*cuda_)) / on_host, 1, 0.2);
}

// Rounding turns last bits into other codes, so the two results are compared by their quality.
TEST_F(CudaTraining, QuantizesAsWellAsTheHost) {
  const Model original = Model::open(llama_);
  const std::vector<int32_t> held_out = random_windows(1, 400, 9).front();
  std::vector<std::string> presets = {"w4a8", "int8_sq"};
  if (takes_large_shapes())
    presets.assign({"w4a8", "int8_sq", "int8", "fp8", "int4_awq", "w4a8_awq", "fp4"});
  const auto cpu = cpu::make_training_backend({2});
  for (const std::string& preset : presets) {
    const ptq::Plan plan = ptq::plan_of(recipe_of(format("preset: '{}'", preset)), original.spec());
    std::vector<ptq::Predictor> results;
    for (TrainingBackend* backend : {cpu.get(), cuda_.get()}) {
      results.push_back(ptq::predictor_of(
          Model(ptq::quantize_model(original.data(), plan, *backend, {random_windows(3, 40, 1)})),
          {}));
    }
    const ptq::Scores scores =
        ptq::evaluate(results, ptq::predictor_of(original, {}), held_out, 40, *cpu);
    EXPECT_NEAR(scores.models[1].kl.value() / scores.models[0].kl.value(), 1, 0.2) << preset;
  }
}

}  // namespace
}  // namespace ingot::qat
