#include "runtime/session.h"
#include "core/io/safetensors.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/cpu/backend.h"

namespace ingot::runtime {
namespace {

using namespace ingot::testing;

class TinyModel : public ::testing::TestWithParam<std::string> {
 protected:
  Model model_ = Model::open("testdata/" + GetParam());
  TensorMap golden_ = read_safetensors("testdata/" + GetParam() + "/golden.safetensors").tensors;
  std::span<const int32_t> tokens_ = golden_.at("tokens").values<int32_t>();
};

TEST_P(TinyModel, LogitsAreThoseOfTransformers) {
  const Model in_f32(model_.data().with_float_type(DType::kF32));
  for (const cpu::Isa isa : cpu::supported_isas()) {
    for (const int64_t chunk : {1, 13, 40}) {
      Session session(in_f32, {.backend = cpu::make_backend({2, isa}), .chunk = chunk});
      EXPECT_TRUE(Near(session.feed_all(tokens_.first(40)), golden_.at("logits"), 1e-4))
          << name_of(isa) << ", chunks of " << chunk;
    }
  }
}

TEST_P(TinyModel, GreedyTextIsThatOfTransformers) {
  std::string streamed;
  const Generation result = Session(model_).generate(
      tokens_.first(8), {.max_tokens = 12}, [&](std::string_view piece) { streamed += piece; });
  EXPECT_THAT(result.tokens, ::testing::ElementsAreArray(golden_.at("greedy").values<int32_t>()));
  EXPECT_EQ(result.stop_reason, StopReason::kMaxTokens);
  EXPECT_EQ(result.text, model_.tokenizer().decode(result.tokens));
  EXPECT_EQ(streamed, result.text);
}

TEST_P(TinyModel, StopsAtAStopToken) {
  const auto greedy = golden_.at("greedy").values<int32_t>();
  ModelData data = model_.data();
  data.info.generation.stop_tokens = {0, greedy[3]};
  const Generation result = Session(Model(data)).generate(tokens_.first(8));
  EXPECT_EQ(result.stop_reason, StopReason::kStopToken);
  EXPECT_EQ(result.tokens, std::vector(greedy.begin(), std::ranges::find(greedy, greedy[3])));
}

TEST_P(TinyModel, TheSeedDecidesSampledText) {
  const auto sampled = [&](uint64_t seed) {
    return Session(model_).generate("The", {16, Sampling{.temperature = 1}, seed}).tokens;
  };
  EXPECT_EQ(sampled(1), sampled(1));
  EXPECT_NE(sampled(1), sampled(2));
}

TEST_P(TinyModel, RefusedTokensChangeNothing) {
  Session session(model_, {.context = 12, .chunk = 2});
  const auto bad = ErrorCode::kInvalidArgument;
  EXPECT_THAT([&] { session.feed(tokens_.first(13)); },
              FailsWith(ErrorCode::kContextFull, "13 tokens do not fit"));
  EXPECT_THAT([&] { session.feed({{1, 2, 3, -1}}); }, FailsWith(bad, "token -1"));
  EXPECT_THAT([&] { session.feed({{300}}); }, FailsWith(bad, "token 300"));
  EXPECT_THAT([&] { session.generate(""); }, FailsWith(bad, "prompt is empty"));
  EXPECT_EQ(session.length(), 0);
  for (int round = 0; round < 2; ++round) {
    const Generation result = session.generate(tokens_.first(8), {.max_tokens = 10});
    EXPECT_EQ(result.stop_reason, StopReason::kContextFull);
    EXPECT_THAT(result.tokens,
                ::testing::ElementsAreArray(golden_.at("greedy").values<int32_t>().first(4)));
    session.reset();
  }
}

TEST_P(TinyModel, AFileKeepsEverything) {
  ModelData data = model_.data();
  data.info.generation = {{5, 7}, 3, {0.5, 20, 0.9f}};
  const auto path = scratch_folder() / "model.ingot";
  Model(data).save(path);
  const Model read = Model::open(path);
  EXPECT_EQ(read.spec(), model_.spec());
  const GenerationDefaults& generation = read.data().info.generation;
  EXPECT_EQ(generation.stop_tokens, data.info.generation.stop_tokens);
  EXPECT_EQ(generation.start_token, 3);
  EXPECT_EQ(generation.sampling.top_p, 0.9f);
  EXPECT_EQ(read.data().info.tokenizer_json, data.info.tokenizer_json);
  EXPECT_TRUE(Identical(Session(read).feed_all(tokens_.first(9)),
                        Session(model_).feed_all(tokens_.first(9))));
}

INSTANTIATE_TEST_SUITE_P(Families, TinyModel, ::testing::ValuesIn(tiny_models()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace ingot::runtime
