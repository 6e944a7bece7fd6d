#include "qat/language_model.h"
#include "core/autograd/adamw.h"
#include "core/autograd/ops.h"
#include "core/io/safetensors.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "ptq/quantize_model.h"
#include "qat/fake_quant.h"
#include "qat/prepare.h"
#include "runtime/cpu/training_backend.h"
#include "runtime/model/hugging_face.h"
#include "runtime/session.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;

class TinyModel : public ::testing::TestWithParam<std::string> {
 protected:
  TinyModel() {
    for (int64_t row = 0; row < 2; ++row) {
      const int32_t* tokens = golden_.at("tokens").row<int32_t>(row);
      inputs_.insert(inputs_.end(), tokens, tokens + kLength);
      targets_.insert(targets_.end(), tokens + 1, tokens + kLength + 1);
    }
  }

  float backward(LanguageModel& model, Tape& tape) {
    const Variable loss = ops::cross_entropy(tape, model.logits(tape, inputs_, kLength), targets_);
    tape.backward(loss);
    return loss.value().data()[0];
  }

  static constexpr int64_t kLength = 40;
  std::string folder_ = "testdata/" + GetParam();
  TensorMap golden_ = read_safetensors(folder_ + "/golden.safetensors").tensors;
  std::vector<int32_t> inputs_;
  std::vector<int32_t> targets_;
};

// Gradients agree to 2e-5 of each tensor's largest, and weights to 1% of the learning rate.
TEST_P(TinyModel, OneStepIsPyTorchs) {
  for (const cpu::Isa isa : cpu::supported_isas()) {
    SCOPED_TRACE(name_of(isa));
    Tape tape(cpu::make_training_backend({2, isa}));
    LanguageModel model = LanguageModel::load(folder_);
    EXPECT_NEAR(backward(model, tape), golden_.at("loss").data()[0], 1e-5);
    NamedVariables recorded = model.parameters();
    for (const auto& [name, parameter] : recorded) {
      EXPECT_TRUE(Near(parameter.gradient(), golden_.at("gradient." + name), 1e-7, 2e-5)) << name;
    }
    AdamW optimizer(model.parameters(), {.epsilon = 1e-4f, .weight_decay = 0.1f});
    EXPECT_NEAR(optimizer.step(1e-3f, tape.backend()), golden_.at("gradient_norm").data()[0], 1e-4);
    std::erase_if(recorded,
                  [&](auto& named) { return !golden_.contains("updated." + named.first); });
    ASSERT_GT(recorded.size(), 10U);
    for (const auto& [name, parameter] : recorded) {
      EXPECT_TRUE(Near(parameter.value(), golden_.at("updated." + name), 1e-5)) << name;
    }
  }
}

TEST_P(TinyModel, RecomputingChangesNoGradient) {
  std::vector<NamedVariables> results;
  for (const bool recomputes : {false, true}) {
    Tape tape(cpu::make_training_backend({2}));
    LanguageModel model = LanguageModel::load(folder_);
    prepare(model, Scheme::preset("w4a8"));
    model.recompute_blocks(recomputes);
    backward(model, tape);
    backward(model, tape);
    results.push_back(model.parameters());
  }
  for (const auto& [name, parameter] : results[0]) {
    EXPECT_TRUE(Identical(results[1].at(name).gradient(), parameter.gradient())) << name;
  }
}

TEST_P(TinyModel, TheConvertedFileHasThePreparedModelsBits) {
  const auto path = scratch_folder() / "model.ingot";
  for (const cpu::Isa isa : cpu::supported_isas()) {
    for (const Scheme& scheme :
         {Scheme::preset("w4a8"), Scheme::preset("8da4w"), Scheme::preset("8da4w", 64),
          Scheme::preset("8da4w", 256), Scheme::preset("int8dq"), Scheme::preset("mxfp4")}) {
      Tape tape(cpu::make_training_backend({3, isa}));
      ThreadPool& threads = tape.backend().forward().threads();
      LanguageModel model = LanguageModel::load(folder_);
      prepare(model, scheme);
      backward(model, tape);
      AdamW(model.parameters()).step(0.01f, tape.backend());
      const Tensor trained =
          model.logits(tape, inputs_, kLength).value().slice_rows(kLength, kLength);
      convert(model, threads).save(path);
      const runtime::Model shipped = runtime::Model::open(path);
      for (const int count : {1, 2, 5}) {
        for (const int64_t chunk : {int64_t{1}, int64_t{13}, kLength}) {
          runtime::Session session(shipped,
                                   {.backend = cpu::make_backend({count, isa}), .chunk = chunk});
          ASSERT_TRUE(Identical(session.feed_all(std::span(inputs_).last(kLength)), trained))
              << name_of(isa) << " " << scheme.name << " " << count << " threads, chunks of "
              << chunk;
        }
      }
    }
  }
}

TEST_P(TinyModel, PreparingStartsFromPlainRoundingAndConvertingTakesASnapshot) {
  Tape tape(cpu::make_training_backend());
  ThreadPool& threads = tape.backend().forward().threads();
  LanguageModel model = LanguageModel::load(folder_);
  EXPECT_THAT([&] { convert(model, threads); },
              FailsWith(ErrorCode::kInvalidArgument, "prepare the model first"));
  prepare(model, Scheme::preset("w4a8"));
  const runtime::Model before = convert(model, threads);
  backward(model, tape);
  for (const auto& [name, parameter] : model.parameters()) {
    // A shift of every key changes no attention weight.
    if (name.ends_with("k_proj.bias")) continue;
    const auto [lowest, highest] = std::ranges::minmax(parameter.gradient().values());
    EXPECT_GT(std::max(-lowest, highest), 1e-5) << name;
  }
  AdamW(model.parameters()).step(0.1f, tape.backend());

  const auto logits = [&](const runtime::Model& converted) {
    return runtime::Session(converted).feed_all(std::span(inputs_).first(kLength));
  };
  ptq::Recipe recipe;
  recipe.set_method("rtn");
  const Tensor rounded = logits(
      runtime::Model(ptq::quantize_model(runtime::Model::open(folder_).data(),
                                         ptq::plan_of(recipe, model.info().spec), tape.backend())));
  EXPECT_FALSE(Near(logits(convert(model, threads)), rounded, 0.1));
  EXPECT_TRUE(Identical(logits(before), rounded));
}

INSTANTIATE_TEST_SUITE_P(Families, TinyModel, ::testing::ValuesIn(tiny_models()),
                         [](const auto& info) { return info.param; });

TEST(FakeQuantWeight, PacksOncePerChange) {
  const auto backend = cpu::make_training_backend({1});
  const Variable latent = Variable::parameter(random_tensor({4, 32}, 1));
  FakeQuantWeight weight("layer", latent, QuantSpec());
  const Tensor codes = weight.stored(*backend).packed()->codes();
  EXPECT_EQ(weight.stored(*backend).packed()->codes().bytes().data(), codes.bytes().data());
  latent.mutable_value().data()[0] = 50;
  EXPECT_FALSE(Identical(weight.stored(*backend).packed()->codes(), codes));
}

TEST(TaughtChat, ItsStopTokenIsNoLongerSuppressed) {
  runtime::ModelData data = runtime::read_hugging_face_folder("testdata/tiny_llama");
  data.info.generation.rules_json = R"({"suppress_tokens":[4,9]})";
  LanguageModel model(data);
  model.adopt(runtime::ChatSettings{.stop_tokens = {9}});
  EXPECT_EQ(model.info().generation.rules_json, R"({"suppress_tokens":[4]})");
}

}  // namespace
}  // namespace ingot::qat
