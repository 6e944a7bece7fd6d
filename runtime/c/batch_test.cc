// Batches, formats, scores and metadata, through the library as it ships.

#include <array>
#include <map>

#include "runtime/c/testing.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;

struct Result {
  std::string content;
  std::vector<ingot_logprob> logprobs;
  std::vector<std::string> calls;
  ingot_status status = INGOT_INTERNAL;
  bool is_cut_short = false;
};

std::map<int64_t, Result> drain(api::Batch& batch) {
  std::map<int64_t, Result> results;
  while (batch.size() > 0) {
    for (const ingot_update* update : batch.step()) {
      Result& result = results[update->request];
      result.content.append(update->content, update->content_size);
      std::copy_n(update->logprobs, update->logprob_rows * update->logprob_columns,
                  std::back_inserter(result.logprobs));
      if (update->is_last == 0) continue;
      result.status = update->status;
      result.is_cut_short = update->is_cut_short != 0;
      for (size_t i = 0; i < update->tool_call_count; ++i)
        result.calls.push_back(std::string(update->tool_calls[i].name) +
                               update->tool_calls[i].arguments);
    }
  }
  return results;
}

ingot_request of_messages(const std::vector<ingot_message>& messages) {
  ingot_request request = INGOT_REQUEST_INIT;
  request.messages = messages.data();
  request.message_count = messages.size();
  return request;
}

TEST(Batch, AnswersAsAChatDoesAndOutlivesItsModel) {
  auto model = std::make_unique<api::Model>(kChatModel);
  api::Session session(*model);
  const std::string expected = api::Chat(session).reply("Hello", {}, sampled(20)).text;
  api::Batch batch(*model);
  model.reset();
  const std::vector<ingot_message> messages = {{"user", "Hello"}};
  const int64_t cancelled = batch.add(of_messages(messages), sampled(1000, 2));
  batch.step();
  const int64_t kept = batch.add(of_messages(messages), sampled(20));
  batch.cancel(cancelled);
  const auto results = drain(batch);
  EXPECT_EQ(results.at(cancelled).status, INGOT_CANCELLED);
  EXPECT_EQ(results.at(kept).status, INGOT_OK);
  EXPECT_EQ(results.at(kept).content, expected);
}

TEST(Batch, HoldsAnswersToFormatsAndTools) {
  const api::Model model(kChatModel);
  api::Batch batch(model);
  const ingot_tool_call earlier = {"a1", "melt", R"({"metal": "tin"})"};
  const std::vector<ingot_message> messages = {{"user", "Melt it."},
                                               {"assistant", nullptr, nullptr, &earlier, 1},
                                               {"tool", "Done.", nullptr, nullptr, 0, "a1"}};
  ingot_request request = of_messages(messages);
  ingot_generate_options options = sampled(200);
  options.regex = "[0-9]{5}";
  batch.add(request, options);
  options.max_tokens = 2;
  batch.add(request, options);
  request.tools =
      R"([{"name": "melt", "parameters": {"properties": {"metal": {"const": "lead"}}, "required": ["metal"]}}])";
  request.tool_choice = "melt";
  batch.add(request, sampled(400));
  const auto results = drain(batch);
  EXPECT_THAT(results.at(0).content, ::testing::MatchesRegex("[0-9]{5}"));
  EXPECT_FALSE(results.at(0).is_cut_short);
  EXPECT_TRUE(results.at(1).is_cut_short);
  EXPECT_THAT(results.at(2).calls, ::testing::ElementsAre(R"(melt{"metal": "lead"})"));

  const std::array choices = {"yes", "no"};
  options = sampled(10);
  options.choices = choices.data();
  options.choice_count = choices.size();
  EXPECT_THAT(api::Session(model).generate("Is it?", {}, options).text,
              ::testing::AnyOf("yes", "no"));
}

TEST(Batch, GivesTheLogprobsThatASessionScores) {
  const api::Model model(kChatModel);
  api::Batch batch(model);
  ingot_request request = INGOT_REQUEST_INIT;
  request.prompt = "The fire";
  request.logprobs = 2;
  batch.add(request, sampled(6));
  const std::vector<ingot_logprob> rows = drain(batch).at(0).logprobs;
  ASSERT_EQ(rows.size(), 18U);
  api::Session session(model);
  session.prefill(model.tokenize(request.prompt));
  std::vector<int32_t> tokens;
  for (size_t i = 0; i < rows.size(); i += 3) tokens.push_back(rows[i].token);
  const std::vector<float> scores = session.score(tokens);
  for (size_t i = 0; i < tokens.size(); ++i) {
    EXPECT_EQ(rows[3 * i].logprob, scores[i]);
    EXPECT_GE(rows[3 * i + 1].logprob, std::max(scores[i], rows[3 * i + 2].logprob));
  }
  EXPECT_EQ(session.tokens(), model.tokenize(request.prompt));
}

TEST(Batch, RefusesABadRequestAtOnce) {
  const api::Model model(kChatModel);
  const api::Batch batch(model, {sizeof(ingot_batch_options), 2, 16, 0});
  const auto add = [&](const ingot_request& request, const char* schema = nullptr) {
    ingot_generate_options options = sampled(4);
    options.schema = schema;
    return ingot_batch_add(batch.handle(), &request, &options, nullptr);
  };
  ingot_request request = INGOT_REQUEST_INIT;
  EXPECT_THAT(add(request), Fails(INGOT_INVALID_ARGUMENT, "exactly one"));
  request.prompt = "This prompt has far more tokens than the sixteen of a place.";
  EXPECT_THAT(add(request), Fails(INGOT_CONTEXT_FULL, "takes 16"));
  request.prompt = "Hi";
  EXPECT_THAT(add(request, R"({"not": {}})"), Fails(INGOT_UNSUPPORTED, "'not'"));
  const api::Model other(kChatModel);
  request.model = other.handle();
  EXPECT_THAT(add(request), Fails(INGOT_INVALID_ARGUMENT, "other weights"));
  EXPECT_THAT(add(of_messages({{nullptr, "Hi"}})),
              Fails(INGOT_INVALID_ARGUMENT, "message 1: the role is null"));
  EXPECT_EQ(batch.size(), 0U);
}

TEST(Metadata, IsGivenByKeyOrWhole) {
  const api::Model model(kChatModel);
  EXPECT_EQ(model.metadata("scheme"), "w4a8");
  EXPECT_EQ(model.metadata("vocabulary_size"), "300");
  EXPECT_THAT(model.metadata(), HasSubstr(R"("family":"llama")"));
  size_t count = 0;
  EXPECT_THAT(ingot_model_metadata(model.handle(), "colour", nullptr, 0, &count),
              Fails(INGOT_NOT_FOUND, "colour"));
}

}  // namespace
}  // namespace ingot::testing
