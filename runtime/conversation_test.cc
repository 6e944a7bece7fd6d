// Long chats, and the conversations that sessions save.

#include <sys/resource.h>
#include <fstream>
#include <numeric>

#include "core/testing.h"
#include "runtime/chat.h"
#include "runtime/cpu/backend.h"

namespace ingot::runtime {
namespace {

using namespace ingot::testing;

std::vector<std::byte> saved_by(const Model& model) {
  Session session(model);
  std::vector<int32_t> tokens(40);
  std::iota(tokens.begin(), tokens.end(), 200);
  session.feed(tokens);
  std::vector<std::byte> bytes(session.saved_size());
  session.save(bytes);
  return bytes;
}

TEST(SavedConversation, IsRefusedByAModelThatDiffersAnywhere) {
  const Model model = Model::open("testdata/tiny_chat.ingot");
  const std::vector<std::byte> saved = saved_by(model);
  const auto changed = [&](const std::function<void(ModelData&)>& change) {
    ModelData data = model.data();
    change(data);
    return Model(std::move(data));
  };
  // The last byte of the embedding's codes, or of its scales.
  const auto flip = [](DType type) {
    return [type](ModelData& data) {
      Weight& table = data.parameters.at(kEmbeddingName + ".weight");
      table = table.packed()->with_parts([&](const Tensor& part) {
        if (!part || part.dtype() != type) return part;
        Tensor copy = part.clone();
        copy.bytes().back() ^= std::byte{1};
        return copy;
      });
    };
  };
  for (const Model& other : {changed([](ModelData& data) {
                               data.info.spec.mixers<AttentionSpec>().back()->rope.value().theta *=
                                   2;
                             }),
                             changed(flip(DType::kU8)), changed(flip(DType::kF16))}) {
    EXPECT_THAT([&] { Session(other).restore(saved); },
                FailsWith(ErrorCode::kInvalidArgument, "another model"));
  }
  Session same(changed([](ModelData& data) { data.info.generation.stop_tokens = {5}; }));
  same.restore(saved);
  EXPECT_EQ(same.length(), 40);
}

TEST(LongChat, AFullOneReadsAFewTimesItsNewTokensAndNotItsContextInEachTurn) {
  Session session(Model::open("testdata/tiny_chat.ingot"), {.context = 2048});
  Chat chat(session, {.system = "Rule", .drop_oldest_turns = true});
  for (int i = 0; i < 1000; ++i) chat.add_turn(format("Question {}", i), "Yes");
  chat.reply("Go on", {.max_tokens = 0});
  const int64_t one_turn = session.length() / std::ssize(chat.messages()) * 2;

  constexpr int kTurns = 200;
  int64_t read = 0;
  for (int i = 0; i < kTurns; ++i) {
    const std::vector before(session.tokens().begin(), session.tokens().end());
    chat.reply(format("Question {}", i), {.max_tokens = 2});
    read += session.tokens().end() - std::ranges::mismatch(before, session.tokens()).in2;
    EXPECT_GT(session.length(), 2048 * 2 / 5);
  }
  EXPECT_LT(read, 3 * kTurns * one_turn);
  EXPECT_EQ(chat.messages().front().content, "Rule");
  EXPECT_EQ(chat.dropped_turns() + std::ssize(chat.messages()) / 2, 1001 + kTurns);
}

#ifndef __SANITIZE_ADDRESS__  // It reserves terabytes.
TEST(LongChat, UnderALimitOnAddressSpaceTheCacheGrowsAsItFills) {
  ModelData data = Model::open("testdata/tiny_chat.ingot").data();
  data.info.spec.max_positions = 1 << 24;  // Gigabytes of cache.
  const Model model(data);
  std::vector<int32_t> tokens(2500);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<int32_t>(i * i % 251);
  Session whole(model, {.context = 4096});
  const std::span<const float> expected = whole.feed(tokens);

  Session growing(model);
  rlimit earlier = {};
  getrlimit(RLIMIT_AS, &earlier);
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit limit = {pages * 4096 + (256 << 20), earlier.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
  EXPECT_NO_THROW(EXPECT_THAT(growing.feed(tokens), ::testing::ElementsAreArray(expected)));
  setrlimit(RLIMIT_AS, &earlier);
}
#endif

TEST(Bf16Model, KeepsItsInputsInF32SoThatChunksHardlyMatter) {
  const Model model = Model::open("testdata/tiny_llama");
  std::vector<int32_t> tokens(120);
  std::iota(tokens.begin(), tokens.end(), 50);
  Session few(model, {.chunk = 5});
  Session many(model, {.chunk = 192});
  EXPECT_THAT(few.feed(tokens),
              ::testing::Pointwise(::testing::FloatNear(5e-5f), many.feed(tokens)));
}

}  // namespace
}  // namespace ingot::runtime
