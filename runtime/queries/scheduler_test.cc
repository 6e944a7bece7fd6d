#include "runtime/queries/scheduler.h"

#include <cmath>
#include <map>
#include <numeric>
#include <thread>

#include "core/random.h"
#include "core/testing.h"
#include "runtime/constraints/testing.h"
#include "runtime/queries/scheduler_thread.h"

namespace ingot::runtime {
namespace {

using namespace ingot::testing;
using Tokens = std::vector<int32_t>;

// `shared` tokens that all have, and then a few of its own.
Tokens prompt_of(int shared, int own) {
  Tokens tokens(shared);
  std::iota(tokens.begin(), tokens.end(), 10);
  tokens.insert(tokens.end(), 3 + own, 100 + own);
  return tokens;
}

PreparedQuery query_of(const Model& model, const Tokens& prompt, uint64_t seed = 0) {
  return {model,
          {prompt,
           {.max_tokens = 9, .sampling = Sampling{.temperature = 1}, .seed = seed, .logprobs = 1}},
          nullptr,
          100};
}

Generation alone(const PreparedQuery& query) {
  return Session(query.model(),
                 {.context = std::min<int64_t>(100, query.model().spec().max_positions),
                  .in_fixed_order = true})
      .generate(query.prompt(), query.options());
}

std::map<Scheduler::Id, Scheduler::Update> drain(Scheduler& scheduler) {
  std::map<Scheduler::Id, Scheduler::Update> last;
  while (scheduler.load().running + scheduler.load().waiting > 0) {
    for (Scheduler::Update& update : scheduler.step()) {
      if (update.is_last()) last.emplace(update.id, std::move(update));
    }
  }
  return last;
}

AdapterData random_adapter(const Model& model, uint64_t seed, int64_t rank) {
  AdapterData adapter;
  Random random(seed);
  const auto matrix = [&](int64_t rows, int64_t columns) {
    Tensor values = Tensor::empty(DType::kF32, {rows, columns});
    for (float& value : values.values()) value = static_cast<float>(random.uniform() - 0.5) / 4;
    return values;
  };
  for (const LayerSpec& layer : layers_of(model.spec())) {
    if (layer.kind == LayerKind::kLinear && random.below(4) > 0)
      adapter.layers[layer.name] = {matrix(rank, layer.shape[1]), matrix(layer.shape[0], rank)};
  }
  return adapter;
}

class Families : public ::testing::TestWithParam<std::string> {};

TEST_P(Families, GiveEachQueryAndAdapterItsOwnBits) {
  const Model base = Model::open("testdata/" + GetParam());
  const std::vector<Model> models = {base, base.with_adapter(random_adapter(base, 1, 2)),
                                     base.with_adapter(random_adapter(base, 2, 5))};
  Scheduler scheduler(
      base, {{.context = std::min<int64_t>(100, base.spec().max_positions), .chunk = 7}, 4});
  std::vector<PreparedQuery> queries;
  for (int i = 0; i < 9; ++i) {
    scheduler.add(queries.emplace_back(query_of(models[i % 3], prompt_of(i < 6 ? 30 : 18, i / 3))));
    if (i == 4) scheduler.step();
  }
  const auto last = drain(scheduler);
  for (int i = 0; i < 9; ++i)
    EXPECT_EQ(last.at(i).answer.value().generation.logprobs, alone(queries[i]).logprobs) << i;
  EXPECT_NE(alone(queries[0]).logprobs, alone(queries[1]).logprobs);
  EXPECT_NE(alone(queries[1]).logprobs, alone(queries[2]).logprobs);
}

INSTANTIATE_TEST_SUITE_P(Tiny, Families, ::testing::ValuesIn(tiny_models()));

TEST(Scheduler, ReadsASharedStartOnce) {
  Scheduler scheduler(chat_model(), {{.chunk = 16}, 3});
  for (int i = 0; i < 5; ++i) scheduler.add(query_of(chat_model(), prompt_of(60, i)));
  for (const auto& [id, update] : drain(scheduler)) {
    if (id == 0)
      EXPECT_EQ(update.answer->reused_tokens, 0);
    else
      EXPECT_GT(update.answer->reused_tokens, 60 - 16);
  }
}

TEST(Scheduler, EndsOnlyTheQueryThatFailsOrIsCancelled) {
  Scheduler scheduler(chat_model(), {{}, 3});
  const PreparedQuery good = query_of(chat_model(), prompt_of(4, 0));
  Query failing = {prompt_of(4, 1)};
  failing.options.logit_processors = {
      [](auto written, auto /*logits*/) { require(written.empty(), "no more"); }};
  scheduler.add(good);
  scheduler.add({chat_model(), failing, nullptr, 100});
  for (int i = 0; i < 3; ++i) scheduler.add(good);
  scheduler.step();
  scheduler.cancel(2);
  scheduler.cancel(4);
  scheduler.cancel(99);
  const auto last = drain(scheduler);
  const auto failure_of = [&](int id) {
    return [&, id] { std::rethrow_exception(last.at(id).failure); };
  };
  EXPECT_THAT(failure_of(1), FailsWith(ErrorCode::kInvalidArgument, "no more"));
  for (const int id : {2, 4}) EXPECT_THAT(failure_of(id), FailsWith(ErrorCode::kCancelled, ""));
  for (const int id : {0, 3})
    EXPECT_EQ(last.at(id).answer.value().generation.tokens, alone(good).tokens);
}

TEST(Logprobs, AreThoseOfTheModelsOwnLogits) {
  const Tokens tokens = prompt_of(80, 2);
  Session session(chat_model(), {.chunk = 50});
  const Tensor logits = session.fork().feed_all(tokens);
  Scheduler scheduler(chat_model(), {{.chunk = 50}});
  for (int i = 0; i < 2; ++i)
    scheduler.add(
        {chat_model(),
         {.prompt = tokens, .options = {.max_tokens = 0, .logprobs = 1}, .scores_prompt = true},
         nullptr,
         100});
  const std::vector<Logprobs> all = drain(scheduler).at(1).answer->generation.prompt_logprobs;
  session.feed(std::span(tokens).first(5));
  const std::vector<float> scores = session.score(std::span(tokens).subspan(5));
  EXPECT_EQ(session.length(), 5);
  ASSERT_EQ(all.size(), tokens.size() - 1);
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    double total = 0;
    for (const float* logit = logits.row(i); logit < logits.row(i + 1); ++logit)
      total += std::exp(double{*logit});
    EXPECT_NEAR(all[i].chosen.logprob, logits.row(i)[tokens[i + 1]] - std::log(total), 1e-5);
    EXPECT_EQ(all[i].top.at(0).token,
              std::max_element(logits.row(i), logits.row(i + 1)) - logits.row(i));
    EXPECT_TRUE(i < 4 || scores[i - 4] == all[i].chosen.logprob) << i;
  }
}

TEST(Adapters, AreKeptAndCheckedAgainstTheirBase) {
  const std::filesystem::path file = scratch_folder() / "adapter.ingot";
  AdapterData adapter = random_adapter(chat_model(), 1, 2);
  adapter.base = chat_model().identity();
  adapter.chat = {.chat_template = "{{ messages[0].content }}!", .stop_tokens = {7}};
  const Model adapted = chat_model().with_adapter(adapter);
  adapted.save(file);
  const Model reread = chat_model().with_adapter(read_adapter_file(file));
  EXPECT_EQ(reread.identity(), adapted.identity());
  EXPECT_EQ(reread.tokenizer().chat().chat_template, adapter.chat->chat_template);
  EXPECT_THAT(reread.generation().stop_tokens, ::testing::ElementsAre(7));

  Session session(chat_model());
  session.feed(prompt_of(4, 0));
  std::vector<std::byte> saved(session.saved_size());
  session.save(saved);
  EXPECT_THAT([&] { Session(adapted).restore(saved); },
              FailsWith(ErrorCode::kInvalidArgument, "another model"));
  EXPECT_THAT([&] { Model::open(file); },
              FailsWith(ErrorCode::kInvalidArgument, "an adapter file"));
  const Model other = Model::open("testdata/tiny_qwen2");
  EXPECT_THAT([&] { other.with_adapter(adapter); },
              FailsWith(ErrorCode::kInvalidArgument, "another file"));
  ModelData rotated = other.data();
  for (MlpSpec* mlp : rotated.info.spec.mixers<MlpSpec>()) mlp->hadamard = true;
  EXPECT_THAT([&] { Model(rotated).with_adapter(random_adapter(other, 1, 2)); },
              FailsWith(ErrorCode::kUnsupported, "SpinQuant"));
  adapter.layers.begin()->second.up = adapter.layers.begin()->second.down;
  EXPECT_THAT([&] { chat_model().with_adapter(adapter); },
              FailsWith(ErrorCode::kInvalidArgument, "do not fit"));
}

TEST(SchedulerThread, ServesManyThreadsWithinItsCapacity) {
  SchedulerThread thread(chat_model(), {{}, 2}, 2);
  EXPECT_FALSE(thread.submit(std::vector(5, query_of(chat_model(), {1}))));
  std::vector<std::jthread> clients;
  for (int client = 0; client < 4; ++client) {
    clients.emplace_back([&, client] {
      for (int round = 0; round < 10; ++round) {
        const PreparedQuery query = query_of(chat_model(), prompt_of(20, client), round);
        SchedulerThread::Ticket ticket = thread.submit({query}).value();
        std::string text;
        for (bool is_over = false; !is_over;) {
          for (const Scheduler::Update& update : ticket.wait(std::chrono::seconds(1))) {
            text += update.text.content;
            is_over = update.is_last();
          }
        }
        EXPECT_EQ(text, alone(query).text);
      }
    });
  }
  clients.clear();
  EXPECT_EQ(thread.totals().answers, 40);
}

}  // namespace
}  // namespace ingot::runtime
