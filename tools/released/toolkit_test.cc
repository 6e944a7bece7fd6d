// Programs as users wrote them against a release. They define the toolkit's public names, so add to
// them, and never change what is here.

#include "tools/toolkit/toolkit.h"

#include "core/testing.h"

namespace {

using namespace ingot;
using ::testing::ElementsAreArray;
using Tokens = std::vector<int32_t>;

class ReleasedToolkit : public ::testing::Test {
 protected:
  const std::filesystem::path folder_ = ingot::testing::scratch_folder();
  const std::shared_ptr<TrainingBackend> training_ =
      cpu::make_training_backend({.threads = 2}, DType::kF32);
  ThreadPool& threads_ = training_->forward().threads();
  const runtime::Model model_ = runtime::Model::open("testdata/tiny_llama");
  const std::string text_ =
      "Bar 1 of the metal is poured. Bar 2 of the metal is cooled and stamped.";
  const Tokens tokens_ = model_.tokenizer().encode(text_);
};

TEST_F(ReleasedToolkit, Generates) {
  EXPECT_EQ(model_.tokenizer().decode(tokens_), text_);
  const std::atomic<bool> cancelled = false;
  const runtime::SessionOptions options = {.backend = cpu::make_backend({.threads = 1}),
                                           .context = 128,
                                           .chunk = 16,
                                           .cancelled = &cancelled};
  runtime::Session session(model_, options);
  runtime::Session draft(model_, options);
  const runtime::GenerateOptions writing = {
      .max_tokens = 4,
      .sampling =
          Sampling{.temperature = 0, .top_k = 0, .top_p = 1, .min_p = 0, .repetition_penalty = 1},
      .seed = 1,
      .speculation = runtime::Speculation{.lookup = true, .draft = &draft, .max_guesses = 2},
      .stop_strings = {"never written"},
      .stop_tokens = {}};
  std::string streamed;
  const runtime::Generation first =
      session.generate(text_, writing, [&](std::string_view piece) { streamed += piece; });
  EXPECT_EQ(first.text, streamed);
  EXPECT_THAT(
      first.stop_reason,
      ::testing::AnyOf(runtime::StopReason::kStopToken, runtime::StopReason::kMaxTokens,
                       runtime::StopReason::kContextFull, runtime::StopReason::kStopString));

  EXPECT_EQ(first.stop_reason, runtime::StopReason::kMaxTokens);
  EXPECT_EQ(first.tokens.size(), 4U);

  session.reset();
  runtime::Session other = session.fork();
  const std::vector<runtime::Request> requests = {
      {.session = &session, .prompt = tokens_, .options = {.max_tokens = 4}, .on_text = {}},
      {.session = &other, .prompt = tokens_, .options = {.max_tokens = 4}}};
  EXPECT_EQ(runtime::Session::generate_together(requests)[1].tokens, first.tokens);
  session.rewind(0);
  EXPECT_EQ(session.generate(tokens_, {.max_tokens = 4}).tokens, first.tokens);
}

TEST_F(ReleasedToolkit, Encodes) {
  const auto open = [&](const std::string& name) {
    return runtime::Encoder(runtime::Model::open("testdata/encoders/" + name),
                            {.backend = forward_of(training_), .chunk = 64});
  };
  const std::vector<std::string_view> texts = {"Tin melts.", text_};
  const runtime::Encoder embedder = open("bert_embed");
  const runtime::Scores scores =
      embedder.embed(texts, {.max_tokens = 12, .prompt_name = "query", .parses_special = false});
  EXPECT_EQ(scores.values.shape(), (Shape{2, embedder.width()}));
  EXPECT_GT(scores.cut_tokens[1], 0);
  const runtime::Encoder classifier = open("xlmr_classify");
  EXPECT_EQ(classifier.classify(texts, texts).values.columns(),
            std::ssize(classifier.spec().labels));
  EXPECT_EQ(open("bert_rerank").rerank("Why?", texts).values.size(), 2);
  const runtime::Encoder tagger = open("roberta_tag");
  const runtime::Span span = tagger.tag(texts).spans[1].at(0);
  EXPECT_TRUE(span.bytes.begin < span.bytes.end && !span.label.empty() && span.score > 0);
}

TEST_F(ReleasedToolkit, FeedsSavesAndRestores) {
  runtime::Session session(model_);
  const Tensor all = session.feed_all(tokens_).on_host();
  EXPECT_EQ(all.shape(), (Shape{session.length(), model_.spec().vocabulary}));
  EXPECT_EQ(all.rows() * all.columns(), std::ssize(all.values()));

  std::vector<std::byte> saved(session.saved_size());
  session.save(saved);
  runtime::Session restored(model_);
  restored.restore(saved);
  EXPECT_THAT(restored.tokens(), ElementsAreArray(session.tokens()));
  EXPECT_THAT(restored.reuse_prefix(tokens_), ::testing::ElementsAre(tokens_.back()));
}

TEST_F(ReleasedToolkit, Chats) {
  runtime::Session session(runtime::Model::open("testdata/tiny_chat.ingot"));
  runtime::Chat chat(
      session, {.system = "Be brief.", .format = "chatml", .date = "", .drop_oldest_turns = true});
  chat.add_turn("Hello", "Hi");
  const std::string answer = chat.reply("Again", {.max_tokens = 2}).text;
  EXPECT_EQ(chat.messages().back().content, answer);
  EXPECT_EQ(chat.messages().back().role, runtime::Role::kAssistant);

  const runtime::ChatTokens laid_out =
      runtime::ChatFormat(session.model().tokenizer(), "chatml").encode(chat.messages());
  EXPECT_EQ(laid_out.ids.size(), laid_out.is_answer.size());
}

TEST_F(ReleasedToolkit, TrainsInALoopOfItsOwn) {
  auto model = qat::LanguageModel::load("testdata/tiny_llama");
  qat::prepare(model, Scheme::preset("8da4w", 32));
  model.move_to(training_->forward().device());
  Tape tape(training_);
  AdamW optimizer(
      model.parameters(),
      {.beta1 = 0.9f, .beta2 = 0.95f, .epsilon = 1e-8f, .weight_decay = 0, .max_gradient_norm = 1});
  const WarmupCosine schedule = {.peak = 1e-3f, .warmup_steps = 1, .steps = 3};
  const qat::Batch batch = qat::text_batches(tokens_, {.sequences = 1, .length = 8, .seed = 0})(0);
  std::vector<float> losses;
  for (int step = 0; step < 3; ++step) {
    const Variable loss =
        ops::cross_entropy(tape, model.logits(tape, batch.inputs, batch.length), batch.targets);
    losses.push_back(loss.value().data()[0]);
    tape.backward(loss);
    optimizer.step(schedule.at(step), tape.backend());
  }
  EXPECT_LT(losses.back(), losses.front());

  qat::convert(model, threads_).save(folder_ / "m.ingot");
  runtime::Session shipped(runtime::Model::open(folder_ / "m.ingot"));
  EXPECT_THAT(shipped.feed_all(batch.inputs).values(),
              ElementsAreArray(model.logits(tape, batch.inputs, batch.length).value().values()));
}

TEST_F(ReleasedToolkit, DistilsAdaptersOnAStart) {
  const ptq::Plan plan = ptq::plan_of(ptq::parse_recipe(R"(preset: "w4a8")"), model_.spec());
  const runtime::ModelData start = ptq::quantize_model(
      model_.data(), plan, *training_, {.windows = ptq::cut_windows(tokens_, 2, 16)});
  EXPECT_EQ(qat::latents_of(start, qat::Latents::kSpread).parameters.size(),
            qat::latents_of(start, qat::Latents::kCentred).parameters.size());
  qat::LanguageModel model(qat::latents_of(start));
  qat::prepare(model, start);
  qat::add_lora(model, 2, 0);
  qat::train_new_tokens(model, {{0}});

  ingot::testing::write_file(folder_ / "data.txt", text_);
  const qat::Dataset data(folder_ / "data.txt",
                          {.tokenizer = model_.tokenizer(),
                           .vocabulary = model_.spec().vocabulary,
                           .end_token = 0,
                           .chat_format = ""},
                          {.length = 8, .held_out_tokens = 0});
  qat::Teacher teacher(model_, forward_of(training_));
  qat::Trainer trainer(model, qat::packed_batches(data, {.sequences = 1, .seed = 0}), training_,
                       {.steps = 2, .learning_rate = 1e-4f, .teacher = &teacher, .accumulate = 1});
  EXPECT_GT(trainer.step(), 0);
  EXPECT_EQ(trainer.steps_done(), 1);
  EXPECT_EQ(qat::teacher_batches(teacher, {.sequences = 1, .length = 4, .seed = 0})(0).length, 4);
}

struct OwnNetwork final : Module {
  void visit(ModuleVisitor& visitor) override {
    visitor.embedding("table", table);
    visitor.linear("layer", layer);
    visitor.parameter("gain", gain);
  }
  static Variable filled(const Shape& shape) {
    Tensor values = Tensor::zeros(DType::kF32, shape);
    std::ranges::fill(values.values(), 0.5f);
    return Variable::parameter(values);
  }

  std::unique_ptr<Embedding> table = std::make_unique<Embedding>(filled({4, 32}));
  std::unique_ptr<Linear> layer = std::make_unique<Linear>(filled({32, 32}), filled({32}));
  Variable gain = filled({32});
};

TEST_F(ReleasedToolkit, TrainsANetworkOfItsOwn) {
  OwnNetwork network;
  qat::prepare(network, Scheme::preset("w4a8"));
  Tape tape(cpu::make_training_backend({}, DType::kBf16));
  const Tokens ids = {1, 2};
  const Variable hidden = network.layer->forward(tape, network.table->forward(tape, ids));
  const Variable sum = ops::add(tape, hidden, ops::activate(tape, Activation::kSilu, hidden));
  const Variable logits = ops::norm(tape, NormKind::kRms, 1e-5f, sum, network.gain, {});
  tape.backward(
      ops::kl_divergence(tape, logits, Tensor::from<float>(std::vector<float>(64), {2, 32})));

  qat::convert(network, threads_).save(folder_ / "n.ingot");
  const auto shipped = runtime::Network::open(folder_ / "n.ingot");
  Backend& backend = training_->forward();
  EXPECT_THAT(shipped.linear(backend, "layer", shipped.embed(backend, "table", ids)).values(),
              ElementsAreArray(hidden.value().values()));
  EXPECT_EQ(shipped.parameter("gain").dense()->size(), 32);
}

TEST_F(ReleasedToolkit, CalibratesAsQuantoDoes) {
  ingot::testing::write_file(folder_ / "recipe.txtpb", R"(weights: "int8" activations: "int8")");
  ptq::PendingModel pending =
      ptq::quantize(model_, ptq::read_recipe(folder_ / "recipe.txtpb"), training_);
  {
    const ptq::Calibration calibration(pending);
    calibration.session().feed(tokens_);
  }
  const std::vector<ptq::Predictor> models = {ptq::predictor_of(ptq::freeze(pending), {})};
  const ptq::Score score =
      ptq::evaluate(models, ptq::predictor_of(model_, {}), tokens_, 128, *training_).models[0];
  EXPECT_EQ(score.predictions, std::ssize(tokens_) - 1);
  EXPECT_GT(score.perplexity, 1);
  EXPECT_THAT(score.kl, ::testing::Optional(::testing::Lt(0.1)));
  EXPECT_THAT(score.top1_agreement, ::testing::Optional(::testing::Gt(0.5)));
}

TEST_F(ReleasedToolkit, DropsPadding) {
  EXPECT_EQ(ptq::without_padding({{0, 5, 6}}, {{0, 1, 1}}), (ptq::Windows{{5, 6}}));
}

TEST_F(ReleasedToolkit, KnowsEveryNameInARecipe) {
  const std::map<std::string, std::string> names = {
      {"preset: '@'",
       "w4a8 8da4w 8da4w-qat int8wo int8dq int4wo int8 int8_sq fp8 fp8_real_quant "
       "fp8_blockwise_real_quant int4 int4_awq w4a8_awq fp4 mxfp4"},
      {"method: '@'", "rtn mse smoothquant awq gptq"},
      {"preset: 'int8' observer: '@'", "minmax moving_average percentile mse"},
      {"weights: '@' activations: 'int8'", "none int4 int8 float8"},
      {"weights: 'int8' activations: '@'", "none int8 float8"},
      {"rules { layers: '*.up_proj' weights: '@' }",
       "none int4/32 int4/64/asym int4/128+fp8 int8/256 fp8/row int8/tensor fp8/tensor fp8/128x128 "
       "nvfp4 mxfp4"},
      {"rules { layers: '*.down_proj' inputs: '@' }",
       "none int8/32 fp8/row int8/row/asym int8/tensor fp8/tensor nvfp4 mxfp4"},
      {"rules { layers: '*.self_attn' kv_cache: '@' }", "f16 int8 fp8 f32"}};
  for (const auto& [pattern, values] : names) {
    std::istringstream words(values);
    for (std::string word; words >> word;) {
      const std::string recipe = std::string(pattern).replace(pattern.find('@'), 1, word);
      EXPECT_NO_THROW(ptq::plan_of(ptq::parse_recipe(recipe), model_.spec())) << recipe;
    }
  }
}

TEST_F(ReleasedToolkit, ImportsAndExports) {
  const exporting::Exported folder =
      exporting::write_compressed_tensors(folder_ / "exported", model_.data());
  EXPECT_GT(folder.bytes, 0) << ::testing::PrintToString(folder.notes);
  ThreadPool threads(1);
  const importing::Imported imported = importing::read_checkpoint(
      folder_ / "exported", threads,
      {.config = {}, .tokenizer = {}, .qat_group_size = {}, .qat_quantized_head = false});
  EXPECT_THAT(imported.notes, ::testing::IsEmpty());
  const exporting::Exported file =
      exporting::write_gguf(folder_ / "m.gguf", runtime::Model(imported.model).data());
  EXPECT_EQ(file.bytes, static_cast<int64_t>(std::filesystem::file_size(folder_ / "m.gguf")));
}

TEST_F(ReleasedToolkit, RunsWholeJobs) {
  struct Observer final : ptq::JobObserver {
    void note(const std::string& message) override { notes += message; }
    Meter begin_task(const std::string& /*label*/) override { return {}; }
    bool wants_stop() override { return false; }
    std::string notes;
  } observer;
  ptq::Job job({.cpu = {.threads = 1}, .on_gpu = false}, &observer);
  const ptq::Result quantized = ptq::run(
      {.model = "testdata/tiny_llama", .output = folder_ / "q.ingot", .recipe = {.method = "rtn"}},
      job);
  EXPECT_EQ(quantized.failure, "");
  EXPECT_THAT(observer.notes, ::testing::HasSubstr("rtn"));
  const qat::Result trained = qat::run({.model = "testdata/tiny_llama",
                                        .output = folder_ / "t.ingot",
                                        .loss = qat::Loss::kKl,
                                        .steps = 1,
                                        .context = 8,
                                        .eval_tokens = 16,
                                        .train = qat::Train::kScales});
  EXPECT_NE(trained.comparison.verdict(), "");
  EXPECT_EQ(trained.bytes, static_cast<int64_t>(std::filesystem::file_size(folder_ / "t.ingot")));
  EXPECT_EQ(qat::open_model(folder_ / "t.ingot").spec().vocabulary,
            trained.model.value().spec().vocabulary);
}

TEST_F(ReleasedToolkit, StepsAGenerator) {
  runtime::Session kept(model_, {.backend = forward_of(training_)});
  runtime::Session dropped = kept.fork();
  const runtime::LogitProcessor favour = [](std::span<const int32_t> /*written*/,
                                            std::span<float> logits) { logits[7] = 1e9; };
  runtime::Generator generator;
  const runtime::Generator::Id id =
      generator.add({.session = &kept,
                     .prompt = tokens_,
                     .options = {.max_tokens = 1, .logit_processors = {favour}}});
  generator.cancel(generator.add({.session = &dropped, .prompt = tokens_}));
  const runtime::Generator::Finished finished = generator.step().at(0);
  EXPECT_TRUE(generator.is_idle() && finished.id == id && !finished.failure);
  EXPECT_EQ(finished.generation.tokens, Tokens{7});
}

TEST_F(ReleasedToolkit, SchedulesQueries) {
  runtime::Scheduler scheduler(model_,
                               {.session = {.backend = forward_of(training_)}, .places = 2});
  const runtime::Query query = {
      .prompt = tokens_, .options = {.logprobs = 1}, .format = {.regex = "a"}};
  const auto guide = runtime::guide_for(model_);
  const runtime::Scheduler::Id id =
      scheduler.add({model_, query, guide.get(), scheduler.context()});
  const runtime::Scheduler::Update update = scheduler.step().at(0);
  scheduler.cancel(id);
  EXPECT_TRUE(update.id == id && !update.failure && !update.answer.value().is_cut_short);
  EXPECT_EQ(update.text.content, "a");
  EXPECT_LE(update.logprobs.at(0).chosen.logprob, update.logprobs.at(0).top.at(0).logprob);
}

TEST_F(ReleasedToolkit, ReportsErrors) {
  const auto codes = {
      ErrorCode::kInvalidArgument, ErrorCode::kNotFound,    ErrorCode::kCorrupt,
      ErrorCode::kUnsupported,     ErrorCode::kIo,          ErrorCode::kNumeric,
      ErrorCode::kCancelled,       ErrorCode::kOutOfMemory, ErrorCode::kContextFull};
  EXPECT_THAT(
      [&] { runtime::Model::open(folder_ / "absent"); },
      ::testing::Throws<Error>(::testing::Property(&Error::code, ::testing::AnyOfArray(codes))));
}

// These need a GPU to run.
static_assert(
    std::is_same_v<decltype(cuda::make_backend({.threads = 1})), std::shared_ptr<Backend>>);
static_assert(
    std::is_same_v<decltype(cuda::make_training_backend()), std::shared_ptr<TrainingBackend>>);

}  // namespace
