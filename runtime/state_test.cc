// Sessions of models whose layers slide or are recurrent, and so cannot go back to every position.

#include <xxhash.h>

#include <cstring>

#include "core/reference_backend.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/cpu/backend.h"
#include "runtime/session.h"

namespace ingot::runtime {
namespace {

using namespace ingot::testing;
using Tokens = std::vector<int32_t>;

// Its sums have a fixed order, and it has no stop token.
Model long_model(const std::string& name, DType kv_type = DType::kF16) {
  ModelData data = Model::open("testdata/" + name).data();
  data.info.spec.max_positions = 2048;
  data.info.scheme = "float";
  data.info.kv_types = {kv_type};
  data.info.generation.stop_tokens.clear();
  return Model(data);
}

Tokens random_tokens(int64_t count, uint64_t seed) {
  Random random(seed);
  Tokens tokens(count);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random.below(300));
  return tokens;
}

std::vector<std::byte> saved_by(const Session& session) {
  std::vector<std::byte> bytes(session.saved_size());
  session.save(bytes);
  return bytes;
}

// Counts the tokens that it runs, and can fail in the middle of a pass.
class CountingBackend final : public ReferenceBackend {
 public:
  void embed(const Weight& table, std::span<const int32_t> ids, Tensor& output) override {
    tokens += output.rows();
    ReferenceBackend::embed(table, ids, output);
  }
  void gate(Gating gating, const Tensor& gates, Tensor& values) override {
    if (std::exchange(fails, false)) throw std::range_error("no");
    ReferenceBackend::gate(gating, gates, values);
  }

  int64_t tokens = 0;
  bool fails = false;
};

class State : public ::testing::Test {
 protected:
  Session session() { return Session(model_, {backend_, 0, 50}); }

  // Whether the next logits are those of one pass over its tokens, which drops nothing.
  void expect_consistent(Session& used) {
    const std::span<const float> actual = used.feed({{5}});
    Session fresh(model_, {backend_, 0, 2048});
    EXPECT_THAT(actual, ::testing::ElementsAreArray(fresh.feed(used.tokens()))) << used.length();
  }

  // How many tokens that call runs.
  int64_t tokens_run_by(const std::function<void()>& call) {
    const int64_t before = counter_->tokens;
    call();
    return counter_->tokens - before;
  }

  Model model_ = long_model("tiny_qwen35");
  std::shared_ptr<Backend> backend_ = cpu::make_backend({1});
  std::shared_ptr<CountingBackend> counter_ = std::make_shared<CountingBackend>();
};

TEST_F(State, AnyOrderOfFeedingRewindingForkingAndRestoringIsExact) {
  ModelData uneven = long_model("tiny_mistral", DType::kI8).data();
  uneven.info.spec.mixers<AttentionSpec>().back()->window = 300;
  for (const Model& model : {long_model("tiny_lfm3"), long_model("tiny_qwen35"),
                             long_model("tiny_gemma4"), Model(uneven)}) {
    SCOPED_TRACE(model.spec().family);
    model_ = model;
    Session used = session();
    Random random(1);
    for (int step = 0; step < 120; ++step) {
      const int64_t most = random.below(2) == 0 ? 20 : 400;
      const int64_t action = used.length() > 1200 ? 4 : random.below(8);
      if (action < 4) {
        used.feed(random_tokens(1 + random.below(most), step));
      } else if (action < 6) {
        used.rewind(std::max<int64_t>(used.length() - random.below(most), 0));
      } else if (action == 6) {
        used = used.fork();
      } else {
        const std::vector<std::byte> saved = saved_by(used);
        used = session();
        used.restore(saved);
      }
      if (random.below(3) == 0) expect_consistent(used);
    }
  }
}

TEST_F(State, GuessesAndOtherRequestsChangeNoToken) {
  for (const char* name :
       {"tiny_lfm2", "tiny_lfm3", "tiny_qwen35", "tiny_mistral", "tiny_gemma4"}) {
    model_ = long_model(name);
    const Tokens prompt = random_tokens(270, 1);
    const Tokens expected = session().generate(prompt, {60}).tokens;
    Session same = session();
    Session unrelated(long_model("tiny_lfm2", DType::kE4m3), {backend_});
    for (Session* draft : {&same, &unrelated}) {
      const GenerateOptions options = {
          .max_tokens = 60, .speculation = {.lookup = true, .draft = draft, .adapts = false}};
      Session used = session();
      const Generation alone = used.generate(prompt, options);
      EXPECT_EQ(alone.tokens, expected) << name;
      EXPECT_GT(alone.guessed_tokens, 0);
      expect_consistent(used);
      used.reset();
      Session other = session();
      EXPECT_EQ(Session::generate_together(
                    {{{&other, std::span(prompt).last(9), {70}}, {&used, prompt, options}}})
                    .back()
                    .tokens,
                expected)
          << name;
      expect_consistent(other);
    }
  }
}

TEST_F(State, AChatThatRewritesTheEndOfItsPromptsReadsLittleAgain) {
  Session draft(long_model("tiny_llama"), {backend_});
  for (const Speculation speculation : {Speculation(), {.draft = &draft, .adapts = false}}) {
    Session used(model_, {counter_});
    // The first turn rewinds far, so that its pass wants two snapshots.
    Tokens chat = random_tokens(100, 99);
    used.feed(chat);
    chat.resize(50);
    for (int turn = 0; turn < 6; ++turn) {
      for (const int32_t token : random_tokens(40, turn)) chat.push_back(token);
      const int64_t read = tokens_run_by(
          [&] { used.feed(used.reuse_prefix(std::span(chat).first(chat.size() - 1))); });
      EXPECT_LE(read, turn == 0 ? 90 : 40 + 16) << turn;
      used.generate(std::span(chat).last(1), {.max_tokens = 10, .speculation = speculation});
      chat.resize(chat.size() - 4);
    }
  }
}

TEST_F(State, AStartThatManyPromptsShareIsReadTwiceAtMost) {
  Session used(model_, {counter_});
  for (int question = 0; question < 5; ++question) {
    Tokens prompt = random_tokens(100, 99);
    for (const int32_t token : random_tokens(30, question)) prompt.push_back(token);
    EXPECT_EQ(tokens_run_by([&] { used.feed(used.reuse_prefix(prompt)); }),
              question < 2 ? 130 : 30);
  }
}

TEST_F(State, AWrongGuessCostsOnlyItsOwnPass) {
  Session used(model_, {counter_});
  Session draft(long_model("tiny_llama"), {backend_});
  Generation result;
  const int64_t run = tokens_run_by([&] {
    result = used.generate(random_tokens(50, 1),
                           {.max_tokens = 60, .speculation = {.draft = &draft, .adapts = false}});
  });
  EXPECT_GT(result.guessed_tokens, result.right_guesses + 30);
  EXPECT_LE(run, 50 + 16 + 60 + result.guessed_tokens + result.right_guesses);
}

TEST_F(State, APassThatFailsHalfwayLeavesTheConversationAsItWas) {
  backend_ = counter_;
  for (const int64_t count : {1, 30}) {
    Session used = session();
    used.feed(random_tokens(25, 1));
    counter_->fails = true;
    EXPECT_THROW(used.feed(random_tokens(count, 2)), std::range_error);
    EXPECT_EQ(used.length(), 25);
    expect_consistent(used);
  }
}

TEST_F(State, WhatIsSavedDependsOnTheTokensAloneAndIsNotReadAgain) {
  const Tokens tokens = random_tokens(45, 1);
  Session plain(model_, {counter_});
  plain.feed(tokens);
  Session used(model_, {counter_});
  used.feed(random_tokens(60, 2));
  used.feed(used.reuse_prefix(tokens));
  EXPECT_TRUE(saved_by(used) == saved_by(plain));
  used.reset();
  used.restore(saved_by(plain));
  EXPECT_EQ(tokens_run_by([&] { used.feed({{5}}); }), 1);
}

TEST_F(State, ASlidingLayerKeepsLittleMoreThanItsWindow) {
  model_ = long_model("tiny_mistral");
  Session used = session();
  used.feed(random_tokens(300, 1));
  const size_t early = used.saved_size();
  used.feed(random_tokens(1024, 2));
  EXPECT_EQ(used.saved_size(), early + sizeof(int32_t) * 1024);

  // Gemma 3 1B: 22 of its 26 layers slide.
  const auto bytes_with = [](int64_t window) {
    std::vector<KvCache::Layout> layouts(26, {DType::kF16, {4, 1, 256, window}});
    for (const int full : {5, 11, 17, 23}) layouts[full].shape.window = 0;
    return KvCache(layouts, 32768, {.window = window}).most_bytes(192);
  };
  EXPECT_LT(4 * bytes_with(512), bytes_with(0));
  EXPECT_EQ(bytes_with(16384), bytes_with(0));
}

// Those have every position of every layer, as a model without windows still saves them.
TEST_F(State, AnEarlierReleasesConversationWithWindowsOpens) {
  model_ = long_model("tiny_mistral");
  ModelData without_windows = model_.data();
  for (AttentionSpec* attention : without_windows.info.spec.mixers<AttentionSpec>())
    attention->window = 0;
  Session other((Model(without_windows)));
  other.feed(random_tokens(400, 1));
  std::vector<std::byte> saved = saved_by(other);
  const uint64_t identity = model_.identity();
  std::memcpy(&saved[16], &identity, sizeof identity);
  const uint64_t checksum = XXH3_64bits(&saved[16], saved.size() - 16);
  std::memcpy(&saved[8], &checksum, sizeof checksum);
  Session used = session();
  used.restore(saved);
  EXPECT_THAT(used.tokens(), ::testing::ElementsAreArray(other.tokens()));
  expect_consistent(used);
}

}  // namespace
}  // namespace ingot::runtime
