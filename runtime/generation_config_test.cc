// The settings of a generation_config.json, and a vocabulary that does not fit the embedding.

#include "runtime/model/generation_config.h"

#include <numeric>

#include "core/io/container.h"
#include "core/testing.h"
#include "runtime/cpu/backend.h"
#include "runtime/model/tokenizer_files.h"
#include "runtime/session.h"

namespace ingot::runtime {
namespace {

using namespace ingot::testing;
using Tokens = std::vector<int32_t>;

class GenerationConfig : public ::testing::Test {
 protected:
  // By way of a file, which must hold the settings.
  Model with(const char* settings) {
    ModelData data = plain_;
    read_generation(Json::parse(settings), data.info.generation);
    Model(data).save(file_);
    return Model::open(file_);
  }
  int64_t version() const { return read_container(file_, "model", false).version; }

  Generation generate(const Model& model, const GenerateOptions& options = {10}) {
    return Session(model, {backend_}).generate(prompt_, options);
  }

  ModelData plain_ = Model::open("testdata/tiny_llama").data().with_float_type(DType::kF32);
  std::filesystem::path file_ = scratch_folder() / "model.ingot";
  std::shared_ptr<Backend> backend_ = cpu::make_backend({1});
  Tokens prompt_ = {7, 5, 120, 9};
  Tokens greedy_ = {49, 201, 286, 18, 198, 198, 198, 198, 274, 201};
};

// The tokens are those that transformers generates, without the stop token.
TEST_F(GenerationConfig, RulesHoldAloneInABatchAndWithGuesses) {
  const Tokens held_back = {49, 168, 146, 38, 92, 32, 288, 233, 271, 207};
  for (const auto& [settings, expected] : std::vector<std::pair<const char*, Tokens>>{
           {R"({"suppress_tokens": [49, 286, 1000]})",
            {141, 118, 201, 74, 201, 237, 22, 92, 136, 271}},
           {R"({"begin_suppress_tokens": [49]})",
            {141, 118, 201, 286, 198, 198, 111, 64, 203, 268}},
           {R"({"no_repeat_ngram_size": 1})", {49, 201, 286, 18, 198, 74, 274, 186, 118, 139}},
           {R"({"no_repeat_ngram_size": 2})", {49, 201, 286, 18, 198, 198, 74, 201, 237, 57}},
           {R"({"bad_words_ids": [[201, 286], [9, 201]]})",
            {49, 201, 74, 201, 237, 201, 237, 276, 200, 87}},
           {R"({"sequence_bias": [[[49, 44], 30.0], [[18], -1.5]], "repetition_penalty": 1.2})",
            {49, 44, 111, 84, 201, 175, 79, 12, 136, 118}},
           {R"({"eos_token_id": 201, "bad_words_ids": [[201]]})", {49}},
           {R"({"eos_token_id": 201, "min_new_tokens": 2})", held_back},
           {R"({"eos_token_id": 201, "min_new_tokens": 1, "min_length": 20})", {49}},
           {R"({"eos_token_id": 201, "min_length": 6})", held_back},
           {R"({"eos_token_id": 201, "min_length": 5})", {49}}}) {
    SCOPED_TRACE(settings);
    const Model model = with(settings);
    EXPECT_EQ(version(), 2);
    EXPECT_EQ(generate(model).tokens, expected);

    Session first(model, {backend_});
    Session second(model, {backend_});
    // The first draft knows nothing of the rules, and the second is always right.
    Session draft(Model(plain_), {backend_});
    Session twin(model, {backend_});
    for (const Generation& result : Session::generate_together(
             {{{&first,
                prompt_,
                {.max_tokens = 10,
                 .speculation = {.lookup = true, .draft = &draft, .adapts = false}}},
               {&second, prompt_, {.max_tokens = 10, .speculation = {false, &twin}}}}})) {
      EXPECT_EQ(result.tokens, expected);
    }
  }
}

TEST_F(GenerationConfig, SettingsWithNoEffectNeedNoNewerFormat) {
  const Model model = with(R"({"do_sample": false, "temperature": 0.7, "typical_p": 0.5,
      "top_h": 0.5, "num_beams": 1, "suppress_tokens": [], "bad_words_ids": null, "min_length": 0,
      "token_healing": false, "guidance_scale": 1.0, "length_penalty": 2.0, "use_cache": true})");
  EXPECT_EQ(version(), 1);
  EXPECT_EQ(generate(model).tokens, greedy_);
}

TEST_F(GenerationConfig, SamplingIsStored) {
  const Sampling sampling = with(R"({"do_sample": true, "top_k": -1, "typical_p": 0.5,
      "epsilon_cutoff": 0.001, "eta_cutoff": 0.002})")
                                .data()
                                .info.generation.sampling;
  EXPECT_EQ(version(), 2);
  EXPECT_EQ(sampling.top_k, 0);
  const Sampling changed = SamplingChanges{.temperature = 2}.applied_to(sampling);
  EXPECT_EQ(std::tuple(changed.typical_p, changed.epsilon_cutoff, changed.eta_cutoff),
            std::tuple(0.5f, 0.001f, 0.002f));
}

TEST_F(GenerationConfig, ItsStopStringsJoinTheCallers) {
  const Model model = with(R"({"stop_strings": "Q"})");
  ASSERT_EQ(model.tokenizer().decode({{49}}), "Q");
  const Generation result = generate(model, {.max_tokens = 10, .stop_strings = {"never"}});
  EXPECT_EQ(result.stop_reason, StopReason::kStopString);
  EXPECT_EQ(result.tokens, Tokens{49});
}

TEST_F(GenerationConfig, AnotherWayOfDecodingIsRefusedUntilTheCallerChoosesOne) {
  for (const auto& [settings, name] : std::vector<std::pair<const char*, const char*>>{
           {R"({"num_beams": 4})", "num_beams = 4"},
           {R"({"penalty_alpha": 0.6, "top_k": 4})", "penalty_alpha"},
           {R"({"forced_eos_token_id": 0})", "forced_eos_token_id"},
           {R"({"do_sample": true, "top_h": 0.4})", "top_h"}}) {
    const Model model = with(settings);
    EXPECT_THAT([&] { generate(model); }, FailsWith(ErrorCode::kUnsupported, name));
    const Sampling greedy = sampling_of(model.data().info.generation, {.temperature = 0});
    EXPECT_EQ(generate(model, {10, greedy}).tokens, greedy_);
  }
}

TEST_F(GenerationConfig, NamesARuleThatCannotHold) {
  EXPECT_THAT([&] { with(R"({"bad_words_ids": [3]})"); },
              FailsWith(ErrorCode::kCorrupt, "bad_words_ids"));
  Tokens all(300);
  std::iota(all.begin(), all.end(), 0);
  const Model model = with(Json{{"suppress_tokens", all}}.dump().c_str());
  EXPECT_THAT([&] { generate(model); },
              FailsWith(ErrorCode::kInvalidArgument, "forbids every token"));
}

TEST_F(GenerationConfig, ATokenWithoutARowIsRefusedOnlyWhereItIsUsed) {
  apply_tokenizer_settings({{{"pad_token", "<pad>"}}, Json::object(), Json::object()}, plain_.info);
  EXPECT_EQ(generate(Model(plain_)).tokens, greedy_);
  EXPECT_THAT([&] { Session(Model(plain_), {backend_}).generate("a <pad>"); },
              FailsWith(ErrorCode::kInvalidArgument, "'<pad>', which the model never learned"));
}

TEST_F(GenerationConfig, ARowWithoutATokenIsCounted) {
  Weight& embedding = plain_.parameters.at("model.embed_tokens.weight");
  Tensor longer = Tensor::empty(DType::kF32, {301, 64});
  embedding.dense()->copy_to(longer.slice_rows(0, 300));
  std::ranges::transform(longer.row(49), longer.row(50), longer.row(300),
                         [](float value) { return 2 * value; });
  embedding = longer;
  plain_.info.spec.vocabulary = 301;
  const Generation result = generate(Model(plain_), {1});
  EXPECT_EQ(result.tokens, Tokens{300});
  EXPECT_EQ(result.textless_tokens, 1);
}

}  // namespace
}  // namespace ingot::runtime
