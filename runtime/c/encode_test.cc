#include <array>
#include <thread>

#include "core/io/file.h"
#include "core/io/json.h"
#include "runtime/c/testing.h"

namespace ingot::api {
namespace {

using namespace ingot::testing;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Gt;
using ::testing::HasSubstr;
using ::testing::Pointwise;

struct Case {
  explicit Case(const std::string& name, const ingot_model_options& options = on_threads(2))
      : model("testdata/encoders/" + name, options),
        golden(parse_json_object(read_file("testdata/encoders/" + name + "/golden.json"))) {
    for (const Json& text : golden["texts"]) texts.push_back(text.get_ref<const std::string&>());
  }

  auto matches(const char* key) const {
    std::vector<float> values;
    for (const Json& row : golden[key]) values.insert(values.end(), row.begin(), row.end());
    return Pointwise(FloatNear(2e-5f), values);
  }

  Model model;
  Json golden;
  Model::Texts texts;
};

TEST(Encoding, EmbedsOnManyThreadsAtOnce) {
  const Case own("bert_embed");
  EXPECT_EQ(ingot_model_task(own.model.handle()), INGOT_TASK_EMBED);
  EXPECT_EQ(ingot_model_output_size(own.model.handle()), 20U);
  const Scores first = own.model.embed(own.texts);
  EXPECT_THAT(first.values, own.matches("outputs"));
  EXPECT_THAT(first.cut_tokens, ElementsAre(0, 0, 0, 0, Gt(0U)));
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads)
    thread = std::jthread([&] { EXPECT_EQ(own.model.embed(own.texts).values, first.values); });
  ingot_encode_options options = INGOT_ENCODE_OPTIONS_INIT;
  options.prompt_name = "query";
  EXPECT_THAT(own.model.embed(own.texts, options).values, own.matches("queries"));
}

TEST(Encoding, ClassifiesAndReranks) {
  Case own("distilbert_classify");
  EXPECT_STREQ(ingot_model_label(own.model.handle(), 2), "hot");
  EXPECT_EQ(ingot_model_label(own.model.handle(), 3), nullptr);
  EXPECT_THAT(own.model.classify(own.texts).values, own.matches("outputs"));
  const std::string query = own.golden["query"];
  std::erase(own.texts, "");
  EXPECT_THAT(own.model.classify(Model::Texts(own.texts.size(), query), own.texts).values,
              own.matches("pairs"));
  const Case reranker("bert_rerank");
  EXPECT_THAT(reranker.model.rerank(query, reranker.texts).values, reranker.matches("outputs"));
}

TEST(Encoding, TagsAndTellsTheRoomThatItNeeds) {
  const Case own("roberta_tag");
  const Tags tags = own.model.tag(own.texts);
  ASSERT_FALSE(tags.spans.empty());
  for (const ingot_span& span : tags.spans) {
    EXPECT_LT(span.begin, span.end);
    EXPECT_LE(span.end, own.texts.at(span.text).size());
    EXPECT_THAT(std::string(span.label), ::testing::AnyOf("METAL", "TOOL"));
  }
  size_t count = 0;
  EXPECT_EQ(ingot_tag(own.model.handle(), detail::texts_of(own.texts).data(), own.texts.size(),
                      nullptr, nullptr, 0, &count, nullptr),
            INGOT_BUFFER_TOO_SMALL);
  EXPECT_EQ(count, tags.spans.size());
}

TEST(Encoding, LogsACutThatTheCallerDoesNotAskAbout) {
  std::string log;
  ingot_model_options options = on_threads(1);
  options.user = &log;
  options.log = [](void* user, const char* line) { *static_cast<std::string*>(user) += line; };
  const Case own("bert_embed", options);
  std::array<float, 20> values = {};
  EXPECT_EQ(ingot_embed(own.model.handle(), &detail::texts_of(own.texts).back(), 1, nullptr,
                        values.data(), values.size(), nullptr),
            INGOT_OK);
  EXPECT_THAT(log, HasSubstr("1 of 1 texts were too long"));
}

TEST(Encoding, RefusesBadCallsAndWritesNothing) {
  const Case own("bert_embed");
  const std::array<ingot_text, 2> texts = {{{"a", 1}, {"\xFF", 1}}};
  std::array<float, 40> values = {};
  const auto embed = [&](const Model& model, const ingot_text* some, size_t capacity) {
    return ingot_embed(model.handle(), some, 2, nullptr, values.data(), capacity, nullptr);
  };
  EXPECT_THAT(embed(own.model, texts.data(), 39), Fails(INGOT_INVALID_ARGUMENT, "39 floats"));
  EXPECT_THAT(embed(own.model, texts.data(), 40), Fails(INGOT_INVALID_ARGUMENT, "text 2 of 2"));
  EXPECT_THAT(embed(own.model, nullptr, 40), Fails(INGOT_INVALID_ARGUMENT, "texts is null"));
  EXPECT_THAT(embed(Model(kChatModel), texts.data(), 40),
              Fails(INGOT_INVALID_ARGUMENT, "use `generate`"));
  EXPECT_THAT(values, ::testing::Each(0));
  ingot_session* session = nullptr;
  EXPECT_THAT(ingot_session_open(own.model.handle(), nullptr, &session),
              Fails(INGOT_INVALID_ARGUMENT, "use `embed`"));
}

}  // namespace
}  // namespace ingot::api
