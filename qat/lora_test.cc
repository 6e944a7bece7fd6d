#include "qat/lora.h"
#include "core/autograd/ops.h"
#include "core/tensor_testing.h"
#include "ptq/testing.h"
#include "qat/checkpoint.h"
#include "qat/fake_quant.h"
#include "qat/prepare.h"
#include "qat/trainer.h"
#include "runtime/cpu/training_backend.h"
#include "runtime/model/identity.h"
#include "runtime/model/model_file.h"
#include "runtime/session.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;

class Lora : public ::testing::TestWithParam<std::string> {
 protected:
  Lora() { prepare(model_, Scheme::preset("w4a8")); }

  uint64_t shipped(LanguageModel& model) {
    return runtime::identity_of(convert(model, backend_->forward().threads()).data());
  }

  std::shared_ptr<TrainingBackend> backend_ = cpu::make_training_backend({2});
  LanguageModel model_ =
      LanguageModel::load("testdata/" + GetParam(), LanguageModel::Matrices::kFrozen);
  std::vector<int32_t> tokens_ = random_windows(1, 33, 1).front();
  BatchSource batches_ = text_batches(tokens_, {2, 16, 0});
};

TEST_P(Lora, NewAdaptersChangeNoCode) {
  const uint64_t before = shipped(model_);
  add_lora(model_, 4);
  EXPECT_EQ(shipped(model_), before);
  EXPECT_THAT([&] { add_lora(model_); }, FailsWith(ErrorCode::kInvalidArgument, "already"));
}

TEST_P(Lora, MergingKeepsWhatTheLastForwardPassComputed) {
  add_lora(model_, 4);
  Trainer trainer(model_, batches_, backend_, {50, 0.01f});
  const float first_loss = trainer.step();
  while (trainer.steps_done() < 49) trainer.step();
  EXPECT_LT(trainer.step(), first_loss / 2);
  // Before the forward pass, so that the two are merged and packed apart.
  const runtime::Model merged = convert(model_, backend_->forward().threads());
  Tape tape(backend_, Tape::Mode::kForwardOnly);
  EXPECT_TRUE(Identical(model_.logits(tape, tokens_, std::ssize(tokens_)).value(),
                        runtime::Session(merged).feed_all(tokens_)));
  EXPECT_EQ(shipped(model_), runtime::identity_of(merged.data()));
}

TEST_P(Lora, OnlyAdaptersHaveGradientsAndMoments) {
  add_lora(model_, 4);
  Trainer trainer(model_, batches_, backend_, {2, 0.01f});
  trainer.step();
  trainer.compute_gradients();
  for (const auto& [name, parameter] : model_.parameters()) {
    const bool is_adapter = is_extra_parameter(name);
    EXPECT_EQ(trainer.optimizer_state().moments.contains(name + ".mean"), is_adapter) << name;
    ASSERT_EQ(static_cast<bool>(parameter.gradient()), is_adapter) << name;
    if (is_adapter) {
      EXPECT_GT(largest_magnitude(parameter.gradient().values()), 0) << name;
    }
  }
}

TEST_P(Lora, ACheckpointGoesOnToTheSameBits) {
  add_lora(model_, 4);
  Trainer trainer(model_, batches_, backend_, {3, 0.01f});
  trainer.step();
  trainer.step();
  TrainerState state;
  state.mutable_run()->set_train("lora");
  state.mutable_run()->set_lora_rank(4);
  const auto folder = scratch_folder();
  write_checkpoint(folder, model_, trainer.optimizer_state(), state);
  trainer.step();
  Checkpoint saved = read_checkpoint(folder);
  Trainer(saved.model, batches_, backend_, {3, 0.01f, nullptr, &saved.optimizer}).step();
  EXPECT_EQ(shipped(saved.model), shipped(model_));
}

INSTANTIATE_TEST_SUITE_P(Families, Lora, ::testing::Values("tiny_llama", "tiny_gpt2"),
                         [](const auto& info) { return info.param; });

TEST(Adapters, GetTheWholeWeightsGradientByTheChainRule) {
  Tape tape(cpu::make_training_backend({1}));
  const Variable weight = Variable::parameter(random_tensor({7, 64}, 1, 0.1));
  const ops::Adapters adapters = {Variable::parameter(random_tensor({3, 64}, 2)),
                                  Variable::parameter(random_tensor({7, 3}, 3))};
  const LayerScheme grids = Scheme::preset("8da4w").linear;
  const Variable logits = ops::quantized_linear(
      tape, Variable(random_tensor({2, 64}, 4)), weight, {},
      tape.backend().pack(weight.value(), grids.weights), grids.inputs, adapters);
  tape.backward(ops::cross_entropy(tape, logits, {{1, 5}}));
  Tensor down = nan_tensor({3, 64});
  Tensor up = nan_tensor({7, 3});
  tape.backend().matmul({adapters.up.value(), true}, {weight.gradient()}, down);
  tape.backend().matmul({weight.gradient()}, {adapters.down.value(), true}, up);
  EXPECT_TRUE(Near(adapters.down.gradient(), down, 0, 1e-5));
  EXPECT_TRUE(Near(adapters.up.gradient(), up, 0, 1e-5));
}

}  // namespace
}  // namespace ingot::qat
