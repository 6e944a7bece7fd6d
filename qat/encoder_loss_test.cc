// From a file of records to gradients, against transformers and sentence-transformers; and a
// prepared encoder against the file that ships.

#include "qat/encoder_loss.h"

#include "core/io/file.h"
#include "core/io/json.h"
#include "core/names.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "qat/prepare.h"
#include "qat/trainer.h"
#include "runtime/cpu/training_backend.h"
#include "runtime/model/hugging_face.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;
using runtime::Pooling;

constexpr Names<Pooling, 6> kPoolings = {{{Pooling::kFirst, "cls"},
                                          {Pooling::kMax, "max"},
                                          {Pooling::kMean, "mean"},
                                          {Pooling::kRootMean, "mean_sqrt_len_tokens"},
                                          {Pooling::kWeightedMean, "weightedmean"},
                                          {Pooling::kLast, "lasttoken"}}};

struct Case {
  explicit Case(const Json& golden)
      : model(runtime::read_hugging_face_folder("testdata/encoders/" +
                                                golden["model"].get<std::string>())) {
    if (golden.contains("pooling"))
      model.info.spec.encoder.value().pooling =
          value_in(kPoolings, golden["pooling"].get<std::string>(), "pooling");
    const std::filesystem::path path = scratch_folder() / "data.json";
    write_file(path, golden["records"].dump());
    set.layout = ptq::read_examples(
        path, {}, [&](ptq::Example&& example) { set.examples.push_back(std::move(example)); });
    for (const ptq::Example& example : set.examples) chosen.push_back(&example);
  }

  runtime::Encoder encoder() const { return runtime::Encoder(runtime::Model(model)); }
  ptq::EncoderTask task() const { return {encoder(), 0, set}; }

  runtime::ModelData model;
  ptq::ExampleSet set;
  std::vector<const ptq::Example*> chosen;
};

Json golden_cases() {
  return parse_json_object(read_file("testdata/encoders/training.json"))["cases"];
}

TEST(EncoderLoss, HasPyTorchsValuesAndGradients) {
  const Json cases = golden_cases();
  ASSERT_EQ(cases.size(), 20);
  for (const Json& golden : cases) {
    SCOPED_TRACE(golden["model"].dump() + golden.value("pooling", "") +
                 golden["records"][0].dump());
    const Case own(golden);
    const EncoderLoss loss(own.task());
    for (const cpu::Options& machine :
         {cpu::Options(), cpu::Options{.isa = cpu::Isa::kReference}}) {
      LanguageModel model(own.model);
      model.recompute_blocks(machine.isa.has_value());
      Tape tape(cpu::make_training_backend(machine));
      const MicroBatches batches = loss.on(own.chosen);
      ASSERT_EQ(batches.size(), 1);
      EXPECT_NEAR(batches[0].loss(model, tape, 1, {}), golden["loss"].get<double>(), 5e-5);
      const Tensor gradient =
          model.parameters().at(runtime::BlockNames(0).query + ".weight").gradient();
      EXPECT_TRUE(Near(gradient.slice_rows(0, 2),
                       tensor_of(golden["gradient"].get<std::vector<float>>(), {2, 32}), 0, 1e-3));
    }
  }
}

TEST(EncoderLoss, IsZeroAtTheTeacher) {
  for (const Json& golden : golden_cases()) {
    const Case own(golden);
    LanguageModel model(own.model);
    Tape tape(cpu::make_training_backend(), Tape::Mode::kForwardOnly);
    const EncoderLoss loss({own.encoder(), 0}, own.encoder());
    EXPECT_NEAR(loss.on(own.chosen).at(0).loss(model, tape, 1, {}), 0, 1e-6) << golden["model"];
  }
}

TEST(EncoderLoss, TakesNoCopyOfATextForANegative) {
  const Json pair = {{"anchor", "Tin."}, {"positive", "A metal."}};
  const Json other = {{"anchor", "Tin."}, {"positive", "It is soft."}};
  const Case own(Json{{"model", "mpnet_embed"}, {"records", {pair, pair, other}}});
  LanguageModel model(own.model);
  Tape tape(cpu::make_training_backend(), Tape::Mode::kForwardOnly);
  const EncoderLoss loss(own.task());
  EXPECT_EQ(loss.on(own.chosen).at(0).loss(model, tape, 1, {}), 0);
}

TEST(EncoderTask, GivesQueriesAndDocumentsTheirOwnPrompts) {
  Case own(
      Json{{"model", "bert_embed"}, {"records", {{{"query", "Tin?"}, {"positive", "A metal."}}}}});
  own.model.info.spec.encoder.value().pools_prompt = true;
  runtime::TextBatch wanted;
  wanted.add(own.encoder().read("Tin?", {.prompt_name = "query"}));
  wanted.add(own.encoder().read("A metal.", {.prompt_name = "document"}));
  ptq::ExampleBatch batch;
  own.task().add(own.set.examples.at(0), batch);
  EXPECT_EQ(batch.texts.tokens, wanted.tokens);
}

TEST(EncoderLoss, TrainsTheBitsThatShip) {
  for (const Json& golden : golden_cases()) {
    SCOPED_TRACE(golden["model"].dump());
    const Case own(golden);
    const EncoderLoss loss(own.task());
    const auto backend = cpu::make_training_backend({.threads = 2}, DType::kI8);
    LanguageModel model(own.model);
    prepare(model, Scheme::preset("w4a8"));
    const MicroBatches batch = loss.on(own.chosen);
    Trainer trainer(model, [&](int64_t) { return MicroBatches(batch); }, backend, {8, 2e-3f});
    const float first = trainer.step();
    while (trainer.steps_done() < 8) trainer.step();
    EXPECT_LT(trainer.loss_on(batch), first);

    const std::filesystem::path path = scratch_folder() / "model.ingot";
    convert(model, backend->forward().threads()).save(path);
    ptq::ExampleBatch texts;
    for (const ptq::Example& example : own.set.examples) own.task().add(example, texts);
    Tape tape(backend, Tape::Mode::kForwardOnly);
    const Tensor trained = model.encode(tape, texts.texts).logits.value();
    for (const cpu::Isa isa : cpu::supported_isas()) {
      if (isa == cpu::Isa::kReference) continue;
      runtime::Workspace workspace;
      const runtime::Encoder shipped(runtime::Model::open(path), {cpu::make_backend({1, isa})});
      EXPECT_TRUE(Identical(shipped.logits(texts.texts, workspace), trained)) << name_of(isa);
    }
  }
}

}  // namespace
}  // namespace ingot::qat
