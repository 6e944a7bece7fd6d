// Training on records: each is read by itself, and tokens that are new to the model are learned.

#include <algorithm>
#include <cmath>

#include "core/autograd/ops.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "ptq/quantize_model.h"
#include "ptq/recipe.h"
#include "qat/answers.h"
#include "qat/lora.h"
#include "qat/new_tokens.h"
#include "qat/prepare.h"
#include "qat/record_batches.h"
#include "qat/records_testing.h"
#include "qat/trainer.h"
#include "runtime/cpu/training_backend.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;

class Records : public ::testing::Test {
 protected:
  Dataset data_of(const runtime::Model& model, const std::string& lines) {
    write_file(folder_ / "data", lines);
    return {folder_ / "data", {model.tokenizer(), model.spec().vocabulary, 0}, {.length = 32}};
  }

  std::filesystem::path folder_ = scratch_folder();
  std::shared_ptr<TrainingBackend> backend_ = cpu::make_training_backend({2});
  runtime::Model llama_ = runtime::Model::open("testdata/tiny_llama");
};

TEST_F(Records, ARecordHasTheSameLossAndGradientsInCompanyAsAlone) {
  // Rotary positions, learned positions, a sliding window, convolutions and the delta rule.
  for (const std::string name : {"llama", "gpt2", "mistral", "lfm3", "qwen35"}) {
    SCOPED_TRACE(name);
    expect_records_apart(runtime::Model::open("testdata/tiny_" + name), backend_, 1e-5);
  }
}

TEST_F(Records, ALoopOfTheUsersOwnKeepsThemApartToo) {
  const Batch batch = batch_of(sample_records());
  LanguageModel model(llama_.data());
  Tape tape(backend_, Tape::Mode::kForwardOnly);
  const RaggedBatch ragged = without_padding(batch).at(0);
  EXPECT_NEAR(
      ops::cross_entropy(tape, model.logits(tape, batch.inputs, batch.length), batch.targets)
          .value()
          .data()[0],
      ops::cross_entropy(tape, model.logits(tape, ragged), ragged.targets).value().data()[0], 1e-5);
  EXPECT_LT(ragged.inputs.size(), batch.inputs.size());
  EXPECT_EQ(model.logits(tape, ragged).value().rows(),
            std::ssize(batch.targets) - std::ranges::count(batch.targets, kIgnoredTarget));
}

TEST_F(Records, CalibrationSeesEachAsIfAlone) {
  for (const std::string name : {"llama", "gpt2", "qwen35"}) {
    const auto model = runtime::Model::open("testdata/tiny_" + name);
    const ptq::Plan plan = ptq::plan_of(ptq::parse_recipe("preset: 'int8'"), model.spec());
    ptq::Windows windows;
    for (const ptq::Passage& record : sample_records()) windows.push_back(record.tokens);
    const auto alone = ptq::quantize_model(model.data(), plan, *backend_, {.windows = windows});
    const auto together = ptq::quantize_model(model.data(), plan, *backend_,
                                              {.windows = windows, .tokens_at_once = 512});
    ASSERT_FALSE(alone.activations.empty());
    for (const auto& [layer, grids] : alone.activations)
      EXPECT_EQ(grids.inputs, together.activations.at(layer).inputs) << layer;
  }
}

TEST_F(Records, AnEndTokenWithARowOfZerosIsLearnedHoweverLittleElseTrains) {
  runtime::ModelData blank = llama_.data().with_float_type(DType::kF32);
  for (auto& [name, weight] : blank.parameters) {
    if (weight.rows() != 300) continue;
    Tensor values = weight.dense()->clone();
    values.slice_rows(0, 1).fill_with_zeros();
    weight = values;
  }
  const runtime::Model original(blank);
  const Dataset data = data_of(original, R"({"prompt": "tin is", "completion": " grey"})");
  const std::vector<int32_t> tokens = find_new_tokens(original, data, backend_);
  ASSERT_THAT(tokens, ::testing::ElementsAre(0));

  ThreadPool& threads = backend_->forward().threads();
  const ptq::Plan plan =
      ptq::plan_of(ptq::parse_recipe("preset: 'w4a8' method: 'rtn'"), original.spec());
  for (const bool has_fixed_grids : {false, true}) {
    runtime::ModelData start = ptq::quantize_model(blank, plan, *backend_);
    widen_grids_of(tokens, start, threads);
    LanguageModel model(has_fixed_grids ? latents_of(start) : blank);
    has_fixed_grids ? prepare(model, start) : prepare(model, Scheme::preset("w4a8"));
    add_lora(model);
    train_new_tokens(model, tokens);
    Trainer trainer(model, packed_batches(data, {.sequences = 1, .seed = 0}), backend_,
                    {.steps = 80, .learning_rate = 3e-3f});
    while (trainer.steps_done() < 80) trainer.step();
    const runtime::Model trained = convert(model, threads);
    const Answers answers = answer(trained, data.as_test_set().questions, {});
    EXPECT_EQ(answers.all.at(0).text, " grey");
    EXPECT_EQ(answers.exact_match(), 1);
    EXPECT_THAT(find_new_tokens(trained, data, backend_), ::testing::IsEmpty());

    const auto row = [](const runtime::ModelData& of, int64_t token) {
      std::vector<float> values(of.info.spec.width);
      of.parameters.at("model.embed_tokens.weight").read_rows(token, 1, values.data());
      return values;
    };
    EXPECT_EQ(row(trained.data(), 298), row(start, 298));
  }
}

TEST_F(Records, AnAnswerThatDoesNotEndIsNotRight) {
  const std::vector<int32_t> prompt = {5, 6, 7};
  runtime::Session session(llama_);
  const runtime::Generation own =
      session.generate(prompt, {.max_tokens = 3, .sampling = Sampling()});
  ASSERT_EQ(own.tokens.size(), 3U);
  ptq::Passage question = {{session.tokens().begin(), session.tokens().end()},
                           {false, false, false, true, true, true}};
  const Answers answers = answer(llama_, {1, [&](int64_t) { return question; }}, {.max_tokens = 3});
  EXPECT_EQ(answers.all.at(0).text, answers.all.at(0).target);
  EXPECT_EQ(answers.ended(), 0);
  EXPECT_EQ(answers.exact_match(), 0);
}

}  // namespace
}  // namespace ingot::qat
