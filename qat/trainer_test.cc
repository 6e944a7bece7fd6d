#include "qat/trainer.h"
#include <numeric>
#include <set>
#include "core/autograd/reference_training_backend.h"
#include "core/io/container.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "ptq/evaluate.h"
#include "qat/checkpoint.h"
#include "qat/prepare.h"
#include "runtime/cpu/training_backend.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;

class Training : public ::testing::Test {
 protected:
  Training() { prepare(model_, Scheme::preset("w4a8")); }

  double kl_on(const std::vector<int32_t>& tokens) {
    const ptq::Predictor student =
        ptq::predictor_of(convert(model_, forward_->threads()), {forward_});
    return ptq::evaluate({&student, 1}, ptq::predictor_of(original_, {forward_}), tokens, 16,
                         *backend_)
        .models[0]
        .kl.value_or(NAN);
  }

  std::shared_ptr<TrainingBackend> backend_ = cpu::make_training_backend({1});
  std::shared_ptr<Backend> forward_ = forward_of(backend_);
  runtime::Model original_ = runtime::Model::open("testdata/tiny_llama");
  Teacher teacher_{original_, forward_};
  LanguageModel model_{original_.data()};
};

TEST_F(Training, DistillationBeatsPlainRoundingOnUnseenText) {
  const std::vector<int32_t> held_out = teacher_.held_out_text(70, 16, 0, *alone());
  ASSERT_EQ(held_out.size(), 70U * 16);
  const double rounded = kl_on(held_out);
  Trainer trainer(model_, teacher_batches(teacher_, {32, 16, 0}), backend_,
                  {200, 5e-4f, &teacher_});
  while (trainer.steps_done() < 200) trainer.step();
  EXPECT_LT(kl_on(held_out), 0.9 * rounded);
}

TEST_F(Training, CrossEntropyLearnsAText) {
  std::vector<int32_t> text(33);
  std::iota(text.begin(), text.end(), 1);
  Trainer trainer(model_, text_batches(text, {1, 32, 0}), backend_, {60, 1e-2f});
  while (trainer.steps_done() < 60) trainer.step();
  const auto written = runtime::Session(convert(model_, forward_->threads()))
                           .generate(std::span(text).first(1), {32});
  EXPECT_EQ(written.tokens, std::vector(text.begin() + 1, text.end()));
}

TEST_F(Training, NeitherLossSeesIgnoredTargets) {
  const int32_t no = kIgnoredTarget;
  for (Teacher* teacher : {&teacher_, static_cast<Teacher*>(nullptr)}) {
    const auto first_loss = [&](const Batch& batch) {
      LanguageModel model(original_.data());
      prepare(model, Scheme::preset("w4a8"));
      return Trainer(model, [&](int64_t) { return batch; }, backend_, {1, 1e-3f, teacher}).step();
    };
    const float loss = first_loss({4, {1, 2, 3, 4}, {no, 3, no, no}});
    EXPECT_GT(loss, 0);
    EXPECT_EQ(loss, first_loss({4, {1, 2, 8, 9}, {no, 3, no, no}}));
    EXPECT_EQ(first_loss({2, {1, 2}, {no, no}}), 0);
  }
}

TEST_F(Training, AccumulatingWeighsEachBatchByItsTargets) {
  const auto sample = [](int targets) {
    Batch batch = {32, std::vector<int32_t>(32), std::vector(32, kIgnoredTarget)};
    std::iota(batch.inputs.begin(), batch.inputs.end(), targets + 1);
    std::iota(batch.targets.begin(), batch.targets.begin() + targets, 100);
    return batch;
  };
  const std::vector parts = {sample(3), sample(0), sample(29)};
  Batch whole = parts[0];
  whole.inputs.insert(whole.inputs.end(), parts[2].inputs.begin(), parts[2].inputs.end());
  whole.targets.insert(whole.targets.end(), parts[2].targets.begin(), parts[2].targets.end());
  LanguageModel other(original_.data());
  prepare(other, Scheme::preset("w4a8"));
  Trainer at_once(other, [&](int64_t) { return whole; }, backend_, {1, 1e-3f});
  Trainer in_parts(model_, [&](int64_t i) { return parts.at(i); }, backend_,
                   {.steps = 1, .learning_rate = 1e-3f, .accumulate = 3});
  EXPECT_NEAR(in_parts.compute_gradients(), at_once.compute_gradients(), 1e-6);
  const NamedVariables expected = other.parameters();
  for (const auto& [name, parameter] : model_.parameters())
    EXPECT_TRUE(Near(parameter.gradient(), expected.at(name).gradient(), 1e-6)) << name;
}

TEST_F(Training, EachWeightIsPackedOnceForEachUpdate) {
  struct Counting : ReferenceTrainingBackend {
    using ReferenceTrainingBackend::ReferenceTrainingBackend;
    PackedMatrix pack(const Tensor& values, const QuantSpec& spec) override {
      ++packed;
      return ReferenceTrainingBackend::pack(values, spec);
    }
    int packed = 0;
  };
  const auto backend = std::make_shared<Counting>(forward_);
  Trainer trainer(model_, text_batches({1, 2, 3}, {1, 2, 0}), backend,
                  {.steps = 2, .learning_rate = 1e-3f, .accumulate = 8});
  trainer.step();
  trainer.step();
  const auto matrices = std::ranges::count_if(
      model_.parameters(), [](auto& named) { return named.second.value().shape().size() == 2; });
  EXPECT_EQ(backend->packed, 2 * matrices);
}

TEST_F(Training, StepsAreInFloatUntilQuantizationBegins) {
  const BatchSource batches = text_batches({1, 2, 3, 4, 5, 6, 7}, {1, 6, 0});
  const Trainer::Options options = {.steps = 3, .learning_rate = 1e-5f, .quantize_after = 2};
  LanguageModel unprepared(original_.data());
  Trainer in_float(unprepared, batches, backend_, options);
  Trainer trainer(model_, batches, backend_, options);
  // The prepared model's cache is f16 from the start.
  EXPECT_NEAR(trainer.step(), in_float.step(), 2e-3);
  EXPECT_NEAR(trainer.step(), in_float.step(), 2e-3);
  const auto rounded = static_cast<float>(trainer.loss_on(without_padding(batches(2))));
  EXPECT_EQ(trainer.step(), rounded);
  EXPECT_GT(std::abs(rounded - in_float.step()), 1e-2);
}

TEST_F(Training, ACheckpointWithAnUnexpectedTensorNamesIt) {
  const auto folder = scratch_folder();
  for (const std::string name : {"stray.weight", "learned.stray.scale_factors"}) {
    write_checkpoint(folder, model_, {}, {});
    Container container = read_container(checkpoint_file(folder), "checkpoint", false);
    container.tensors[name] = random_tensor({2}, 1);
    write_container(checkpoint_file(folder), "checkpoint", std::move(container));
    EXPECT_THAT([&] { read_checkpoint(folder); }, FailsWith(ErrorCode::kCorrupt, name));
  }
}

TEST_F(Training, AResumedRunEndsAsAnUnbrokenOne) {
  const auto folder = scratch_folder() / "checkpoint";
  const BatchOptions shape = {12, 8, 5};
  Trainer unbroken(model_, teacher_batches(teacher_, shape), backend_, {7, 1e-3f, &teacher_});
  while (unbroken.steps_done() < 7) {
    unbroken.step();
    if (unbroken.steps_done() == 4)
      write_checkpoint(folder, model_, unbroken.optimizer_state(), {});
  }
  Checkpoint saved = read_checkpoint(folder);
  Trainer resumed(saved.model, teacher_batches(teacher_, shape), backend_,
                  {7, 1e-3f, &teacher_, &saved.optimizer});
  ASSERT_EQ(resumed.steps_done(), 4);
  while (resumed.steps_done() < 7) resumed.step();
  for (const auto& [name, parameter] : saved.model.parameters()) {
    EXPECT_TRUE(Identical(parameter.value(), model_.parameters().at(name).value())) << name;
  }
}

TEST_F(Training, TheTeachersKeptStatesAreThoseOfReadingItsText) {
  Batch batch = teacher_batches(teacher_, {3, 4, 0})(2);
  EXPECT_EQ(batch.targets[5], batch.inputs[6]);
  Tensor kept = nan_tensor({12, 300});
  Tensor read = nan_tensor({12, 300});
  teacher_.logits_of(teacher_.states_of(without_padding(batch).front()), kept);
  batch.teacher_states = {};
  teacher_.logits_of(teacher_.states_of(without_padding(batch).front()), read);
  // Where the machine multiplies bf16, many rows at once are rounded to it.
  EXPECT_TRUE(Near(kept, read, 0, 0.05));
}

TEST(TextBatches, EachPassCoversTheTextInANewOrder) {
  std::vector<int32_t> text(103);
  std::iota(text.begin(), text.end(), 0);
  const BatchSource batches = text_batches(text, {11, 10, 1});
  for (const int64_t step : {0, 1}) {
    const Batch batch = batches(step);
    EXPECT_EQ(std::set(batch.targets.begin(), batch.targets.end()).size(), 102U);
    for (size_t i = 0; i < batch.inputs.size(); ++i)
      EXPECT_EQ(batch.targets[i], batch.inputs[i] + 1);
  }
  EXPECT_NE(batches(0).inputs, batches(1).inputs);
  EXPECT_EQ(batches(1).inputs, text_batches(text, {11, 10, 1})(1).inputs);
  EXPECT_EQ(text_batches({7, 8, 9}, {2, 10, 1})(0).inputs, std::vector({7, 8, 7, 8}));
}

TEST(MixedBatches, TakeEachSourceInItsOwnOrder) {
  const auto counting_from = [](int64_t first) {
    return [=](int64_t step) { return Batch{first + step}; };
  };
  const BatchSource mixed = mixed_batches(counting_from(0), counting_from(100), 0.25);
  std::vector<int64_t> taken;
  for (int64_t step = 0; step < 8; ++step) taken.push_back(mixed(step).length);
  EXPECT_EQ(taken, std::vector<int64_t>({0, 1, 2, 100, 3, 4, 5, 101}));
}

}  // namespace
}  // namespace ingot::qat
