#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <map>
#include <thread>
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/cpu/backend.h"
#include "runtime/generator.h"
#include "runtime/session.h"

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

void* operator new(size_t size) {
  ++allocations;
  void* block = std::malloc(size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }

namespace ingot::runtime {
namespace {

using namespace ingot::testing;
using ::testing::ElementsAreArray;
using Tokens = std::vector<int32_t>;

Model in_w4a8(const std::string& name) {
  ModelData data = Model::open("testdata/" + name).data();
  const Scheme scheme = Scheme::preset("w4a8");
  ThreadPool threads(1);
  data.info.scheme = scheme.name;
  data.info.kv_types = {scheme.kv_type};
  data.info.generation.stop_tokens.clear();
  for (const LayerSpec& layer : layers_of(data.info.spec)) {
    if (!layer.multiplies()) continue;
    const LayerScheme& grids = layer.kind == LayerKind::kHead ? scheme.head : scheme.linear;
    Weight& weight = data.parameters.at(layer.weight_name);
    weight = PackedMatrix::quantize(*weight.dense(), grids.weights, threads);
    data.activations[layer.name].inputs = grids.inputs;
  }
  return Model(data);
}

Tokens random_tokens(int64_t count, uint64_t seed) {
  Random random(seed);
  Tokens tokens(count);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random.below(300));
  return tokens;
}

Tensor copied(std::span<const float> logits) { return Tensor::from(logits, {std::ssize(logits)}); }

class Conversations : public ::testing::Test {
 protected:
  Session session(int64_t context = 0) { return Session(model_, {backend_, context, 16}); }

  // Whether the session's cache is that of its tokens.
  void expect_consistent(Session& used) {
    Session fresh = session();
    fresh.feed(used.tokens());
    EXPECT_TRUE(Identical(copied(used.feed({{5}})), copied(fresh.feed({{5}}))));
  }

  Model model_ = in_w4a8("tiny_llama");
  std::shared_ptr<Backend> backend_ = cpu::make_backend({2});
  Tokens prompt_ = random_tokens(20, 1);
};

TEST_F(Conversations, LogitsAreTheSameBitsForAnyThreadsChunkAndPrefix) {
  for (const std::string& name : tiny_models()) {
    const Model model = in_w4a8(name);
    const Tokens tokens = random_tokens(50, 2);
    Tokens other = tokens;
    other[37] ^= 1;
    for (const cpu::Isa isa : cpu::supported_isas()) {
      const Tensor expected =
          Session(model, {cpu::make_backend({1, isa})}).feed_all(tokens).slice_rows(49, 1);
      for (const int threads : {1, 3, 8}) {
        for (const int64_t chunk : {1, 7, 50}) {
          Session fed(model, {cpu::make_backend({threads, isa}), 0, chunk});
          ASSERT_TRUE(Identical(copied(fed.feed(tokens)), expected.reshaped({300}))) << name;
          fed.feed(fed.reuse_prefix(other));
          ASSERT_EQ(fed.reuse_prefix(tokens).size(), 13U);
          ASSERT_TRUE(
              Identical(copied(fed.feed(std::span(tokens).last(13))), expected.reshaped({300})));
        }
      }
    }
  }
}

// This model's sequences are long from 17 tokens on.
TEST_F(Conversations, UnderLongRopeTheLogitsDependOnTheTokensAlone) {
  model_ = in_w4a8("tiny_phi3");
  const Tokens tokens = random_tokens(40, 3);
  Session used = session();
  for (const int64_t length : {15, 16, 17, 40, 16, 15, 33, 3}) {
    used.feed(used.reuse_prefix(std::span(tokens).first(length)));
    for (const int64_t kept : {length, length - 1}) {
      Session forked = used.fork();
      forked.rewind(kept);
      std::vector<std::byte> saved(forked.saved_size());
      forked.save(saved);
      Session restored = session();
      restored.restore(saved);
      expect_consistent(restored);
      expect_consistent(forked);
    }
  }
}

TEST_F(Conversations, GuessesAndOtherRequestsChangeNoTokenWhereRopeTurnsLong) {
  model_ = in_w4a8("tiny_phi3");
  const auto prompt = std::span(prompt_).first(9);
  const Tokens expected = session().generate(prompt, {20}).tokens;
  Session draft = session();
  const Generation guessed =
      session().generate(prompt, {.max_tokens = 20, .speculation = {.draft = &draft}});
  EXPECT_EQ(guessed.tokens, expected);
  EXPECT_GT(guessed.right_guesses, 0);
  Session first = session();
  Session second = session();
  EXPECT_EQ(Session::generate_together({{{&first, prompt, {20}}, {&second, prompt_, {20}}}})
                .front()
                .tokens,
            expected);
}

TEST_F(Conversations, ReusingAPrefixLeavesATokenToFeed) {
  Session used = session();
  used.feed(prompt_);
  EXPECT_EQ(used.reuse_prefix(prompt_).size(), 1U);
  EXPECT_EQ(used.reuse_prefix(std::span(prompt_).first(5)).size(), 1U);
  EXPECT_THAT([&] { used.reuse_prefix({{1, 300}}); },
              FailsWith(ErrorCode::kInvalidArgument, "300"));
  EXPECT_THAT([&] { used.rewind(5); }, FailsWith(ErrorCode::kInvalidArgument, "5 of 4"));
  EXPECT_EQ(used.length(), 4);
}

TEST_F(Conversations, AForkGoesOnByItself) {
  Session original = session();
  original.generate(prompt_, {15});
  Session fork = original.fork();
  original.rewind(3);
  original.feed(random_tokens(40, 3));
  EXPECT_EQ(fork.length(), 35);
  expect_consistent(fork);
  expect_consistent(original);
}

TEST_F(Conversations, TogetherEachGetsWhatItWouldAlone) {
  std::vector<Tokens> prompts;
  std::vector<Session> sessions;
  std::vector<Request> requests;
  std::vector<std::string> streamed(9);
  for (int i = 0; i < 9; ++i) {
    prompts.push_back(random_tokens(1 + 5 * i, i));
    sessions.push_back(session(50));
  }
  for (int i = 0; i < 9; ++i) {
    requests.push_back(
        {&sessions[i],
         prompts[i],
         {3L * i, Sampling{static_cast<float>(i % 2), 20}, 7, {.lookup = i % 3 == 0}},
         [&, i](std::string_view piece) { streamed[i] += piece; }});
  }
  const std::vector<Generation> results = Session::generate_together(requests);
  for (int i = 0; i < 9; ++i) {
    const Generation alone = session(50).generate(prompts[i], requests[i].options);
    EXPECT_EQ(results[i].tokens, alone.tokens) << i;
    EXPECT_EQ(results[i].stop_reason, alone.stop_reason) << i;
    EXPECT_EQ(streamed[i], alone.text);
  }
  EXPECT_EQ(results[8].stop_reason, StopReason::kContextFull);
  expect_consistent(sessions[0]);
  expect_consistent(sessions[3]);
}

TEST_F(Conversations, OneBadRequestChangesNoSession) {
  Session first = session();
  Session second = session();
  Session apart(model_);
  const auto refused = [&](Session* other, const Tokens& prompt, const std::string& cause) {
    EXPECT_THAT(([&] { Session::generate_together({{{&first, prompt_}, {other, prompt}}}); }),
                FailsWith(ErrorCode::kInvalidArgument, cause));
  };
  refused(&second, {300}, "token 300");
  refused(&first, prompt_, "a session of its own");
  refused(nullptr, prompt_, "a session of its own");
  refused(&apart, prompt_, "share a model and a back end");
  EXPECT_THAT([&] { first.generate(prompt_, {.speculation = {.draft = &first}}); },
              FailsWith(ErrorCode::kInvalidArgument, "both generate and draft"));
  EXPECT_EQ(first.length(), 0);
}

using Outcomes = std::map<Generator::Id, Generator::Finished>;

void take_steps(Generator& generator, Outcomes& outcomes, int most = 1000) {
  for (; most > 0 && !generator.is_idle(); --most) {
    for (Generator::Finished& finished : generator.step())
      outcomes[finished.id] = std::move(finished);
  }
}

TEST_F(Conversations, RequestsJoinAndLeaveARunningBatch) {
  const Tokens long_prompt = random_tokens(70, 4);
  const GenerateOptions options = {20, Sampling{1, 20}, 3};
  Session early = session();
  Session late = session();
  Session cancelled = session();
  Session never_read = session();
  Generator generator;
  Outcomes outcomes;
  const Generator::Id first = generator.add({&early, prompt_, options});
  const Generator::Id third = generator.add({&cancelled, prompt_, options});
  take_steps(generator, outcomes, 4);
  const int64_t before = early.length();
  const Generator::Id second = generator.add({&late, long_prompt, options});
  const Generator::Id fourth = generator.add({&never_read, long_prompt, options});
  take_steps(generator, outcomes, 2);
  // A long prompt is read a chunk at a time, and holds nobody up.
  EXPECT_EQ(early.length(), before + 2);
  EXPECT_THAT(generator.cancel(fourth).tokens, ::testing::IsEmpty());
  EXPECT_EQ(never_read.length(), 0);
  const Tokens part = generator.cancel(third).tokens;
  EXPECT_THAT([&] { generator.cancel(third); }, FailsWith(ErrorCode::kNotFound, "no request 1"));
  take_steps(generator, outcomes);

  const Tokens alone = session().generate(prompt_, options).tokens;
  EXPECT_EQ(outcomes.at(first).generation.tokens, alone);
  EXPECT_EQ(outcomes.at(second).generation.tokens, session().generate(long_prompt, options).tokens);
  EXPECT_THAT(part, ElementsAreArray(std::span(alone).first(5)));
  for (Session* used : {&early, &late, &cancelled}) expect_consistent(*used);
}

TEST_F(Conversations, ARequestFailsAlone) {
  std::atomic<bool> is_cancelled = false;
  std::vector<Session> sessions;
  for (int i = 0; i < 3; ++i) sessions.push_back(session());
  sessions.emplace_back(model_, SessionOptions{.backend = backend_, .cancelled = &is_cancelled});
  const LogitProcessor forbid_all = [](std::span<const int32_t> written, std::span<float> logits) {
    if (written.size() == 2) std::ranges::fill(logits, -INFINITY);
  };
  Generator generator;
  generator.add(
      {sessions.data(), prompt_, {9}, [](std::string_view) { throw std::range_error("no"); }});
  generator.add({&sessions[1], prompt_, {.max_tokens = 9, .logit_processors = {forbid_all}}});
  generator.add({&sessions[2], prompt_, {9}, [&](std::string_view) { is_cancelled = true; }});
  generator.add({&sessions[3], prompt_, {9}});
  Outcomes outcomes;
  take_steps(generator, outcomes);
  EXPECT_THROW(std::rethrow_exception(outcomes.at(0).failure), std::range_error);
  EXPECT_THAT([&] { std::rethrow_exception(outcomes.at(1).failure); },
              FailsWith(ErrorCode::kInvalidArgument, "after 2 tokens"));
  EXPECT_THAT([&] { std::rethrow_exception(outcomes.at(3).failure); },
              FailsWith(ErrorCode::kCancelled, "cancelled"));
  EXPECT_EQ(outcomes.at(2).failure, nullptr);
  EXPECT_EQ(outcomes.at(2).generation.tokens, session().generate(prompt_, {9}).tokens);
  for (int i = 0; i < 3; ++i) expect_consistent(sessions[i]);
}

TEST_F(Conversations, ALogitProcessorIsBlamedForItsOwnLogits) {
  for (const float bad : {INFINITY, NAN}) {
    const GenerateOptions options = {
        .logit_processors = {[&](auto /*written*/, std::span<float> logits) { logits[3] = bad; }}};
    EXPECT_THAT([&] { session().generate(prompt_, options); },
                FailsWith(ErrorCode::kInvalidArgument, "a logit processor"));
  }
}

TEST_F(Conversations, AFailureBeforeAnyTokenTakesThePromptBack) {
  Session own = session();
  EXPECT_THROW(own.generate(prompt_, {0}, [](std::string_view) { throw std::range_error("no"); }),
               std::range_error);
  EXPECT_EQ(own.length(), 0);
}

TEST_F(Conversations, ALogitProcessorSeesEachTokenOnceWhateverIsGuessed) {
  Session draft = session();
  std::vector<Tokens> results;
  for (const Speculation speculation :
       {Speculation(), {.lookup = true}, {.draft = &draft, .adapts = false}}) {
    std::vector<Tokens> seen;
    const LogitProcessor only_even = [&](std::span<const int32_t> written,
                                         std::span<float> logits) {
      seen.emplace_back(written.begin(), written.end());
      for (size_t token = 1; token < logits.size(); token += 2) logits[token] = -INFINITY;
    };
    const Generation result = session().generate(
        prompt_, {.max_tokens = 40, .speculation = speculation, .logit_processors = {only_even}});
    ASSERT_EQ(seen.size(), 40U);
    for (size_t i = 0; i < seen.size(); ++i) {
      EXPECT_EQ(result.tokens.at(i) % 2, 0);
      EXPECT_THAT(seen[i], ElementsAreArray(std::span(result.tokens).first(i)));
    }
    EXPECT_TRUE(speculation.draft == nullptr || result.guessed_tokens > result.right_guesses);
    results.push_back(result.tokens);
  }
  EXPECT_THAT(results, ::testing::Each(results.front()));
}

TEST_F(Conversations, SpeculationChangesNoToken) {
  Session same(Model::open("testdata/tiny_llama"), {backend_});
  Session unrelated(in_w4a8("tiny_qwen3"), {backend_, 60});
  for (const Sampling sampling : {Sampling(), Sampling{0.3f, 5}}) {
    const Generation plain = session().generate(prompt_, {200, sampling, 1});
    for (const Speculation speculation : {Speculation{.lookup = true},
                                          {.draft = &same, .adapts = false},
                                          {true, &same, 20, false},
                                          {.draft = &unrelated}}) {
      Session used = session();
      const Generation result = used.generate(prompt_, {200, sampling, 1, speculation});
      EXPECT_EQ(result.tokens, plain.tokens);
      EXPECT_EQ(result.text, plain.text);
      EXPECT_EQ(result.stop_reason, StopReason::kContextFull);
      EXPECT_GT(result.guessed_tokens, result.right_guesses);
      EXPECT_GE(result.right_guesses, speculation.draft == &same ? 20 : 0);
      used.rewind(100);
      expect_consistent(used);
    }
  }
}

TEST_F(Conversations, ADraftThatDoesNotAdaptMakesEveryGuess) {
  Session same = session();
  const Generation result =
      session().generate(prompt_, {.max_tokens = 41, .speculation = {false, &same, 3, false}});
  EXPECT_EQ(result.guessed_tokens, 30);
  EXPECT_EQ(result.right_guesses, 30);
}

TEST_F(Conversations, AFloatModelChecksTheSameGuessesInEveryRun) {
  const Model exact = Model::open("testdata/tiny_llama");
  const auto run = [&](std::chrono::milliseconds delay) {
    Session draft = session();
    const LogitProcessor slow = [&](std::span<const int32_t> /*written*/,
                                    std::span<float> /*logits*/) {
      std::this_thread::sleep_for(delay);
    };
    GenerateOptions options = {.max_tokens = 60, .speculation = {.draft = &draft}};
    options.logit_processors = {slow};
    return Session(exact, {backend_}).generate(prompt_, options);
  };
  const Generation fast = run({});
  const Generation slow = run(std::chrono::milliseconds(2));
  EXPECT_GT(fast.guessed_tokens, 0);
  EXPECT_EQ(fast.guessed_tokens, slow.guessed_tokens);
  EXPECT_EQ(fast.tokens, slow.tokens);
}

TEST_F(Conversations, AnEndAmongTheGuessesLeavesNoneBehind) {
  const Tokens plain = session().generate(prompt_, {30}).tokens;
  Session draft = session();
  for (int64_t end = 1; end < 12; ++end) {
    Session used = session();
    const GenerateOptions options = {.speculation = {.draft = &draft, .adapts = false}};
    EXPECT_THROW(used.generate(prompt_, options,
                               [left = end](std::string_view /*piece*/) mutable {
                                 if (--left == 0) throw std::runtime_error("enough");
                               }),
                 std::runtime_error);
    EXPECT_THAT(used.tokens().subspan(20), ElementsAreArray(std::span(plain).first(end)));
    expect_consistent(used);

    ModelData stopping = model_.data();
    stopping.info.generation.stop_tokens = {plain[end]};
    Session stopped(Model(stopping), {backend_});
    EXPECT_EQ(stopped.generate(prompt_, options).tokens,
              Tokens(plain.begin(), std::ranges::find(plain, plain[end])));
    expect_consistent(stopped);
  }
}

TEST_F(Conversations, ThePenaltySparesStopTokens) {
  Tokens prompt = prompt_;
  GenerateOptions options = {1, Sampling()};
  // A start from which the likeliest token is one that has occurred.
  for (int32_t i = 0;
       std::ranges::count(prompt, session().generate(prompt, options).tokens.at(0)) == 0; ++i) {
    ASSERT_LT(i, 90);
    prompt.push_back(session().generate(prompt, options).tokens.at(0));
  }
  const int32_t repeated = session().generate(prompt, options).tokens.at(0);
  options.sampling->repetition_penalty = 100;
  EXPECT_NE(session().generate(prompt, options).tokens.at(0), repeated);
  options.stop_tokens = {repeated};
  EXPECT_EQ(session().generate(prompt, options).stop_reason, StopReason::kStopToken);
}

TEST_F(Conversations, ATokenAllocatesNothing) {
  for (const std::string name :
       {"tiny_llama", "tiny_qwen3", "tiny_granite", "tiny_lfm3", "tiny_qwen35", "tiny_gemma4"}) {
    Session used(in_w4a8(name), {cpu::make_backend({1})});
    const GenerateOptions options = {100, Sampling{0.8f, 20, 0.9f}};
    used.generate(prompt_, options);
    used.reset();
    std::vector<int64_t> counts;
    counts.reserve(200);
    used.generate(prompt_, options,
                  [&](std::string_view /*piece*/) { counts.push_back(allocations); });
    // The result's tokens and text each double now and then.
    EXPECT_LE(counts[99] - counts[35], 4) << name;
  }
}

}  // namespace
}  // namespace ingot::runtime
