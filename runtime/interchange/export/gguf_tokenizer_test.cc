#include "runtime/interchange/export/gguf_testing.h"
#include "runtime/model/tokenizer_files.h"

namespace ingot::exporting {
namespace {

using namespace ingot::testing;
using runtime::ModelData;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class GgufTokenizer : public Gguf {
 protected:
  GgufReader with_tokenizer(const std::string& name, std::vector<int32_t> stops = {}) {
    ModelData model = tiny_model("tiny_llama");
    model.info.tokenizer_json = read_file("testdata/tokenizers/" + name + ".json");
    model.info.generation = {std::move(stops)};
    model.info.chat_template = "{{ message }}<|eot_id|>";
    model.info.spec.vocabulary = 2048;
    return exported(refilled(model));
  }
};

TEST_F(GgufTokenizer, GemmasAddedRunsOfMarkersAreSpaces) {
  const std::vector<std::string> tokens = with_tokenizer("gemma3").keys["tokenizer.ggml.tokens"];
  EXPECT_THAT(tokens, ::testing::Contains("   "));
}

TEST_F(GgufTokenizer, NamesThePreTokenizerByWhatItDoes) {
  EXPECT_EQ(with_tokenizer("gpt2").keys["tokenizer.ggml.pre"], "gpt-2");
  EXPECT_EQ(with_tokenizer("smollm2").keys["tokenizer.ggml.pre"], "smollm");
  EXPECT_EQ(with_tokenizer("llama3").keys["tokenizer.ggml.pre"], "llama-bpe");
  EXPECT_EQ(with_tokenizer("tekken").keys["tokenizer.ggml.pre"], "tekken");
  EXPECT_EQ(with_tokenizer("qwen2").keys["tokenizer.ggml.pre"], "qwen2");
  EXPECT_THAT(notes_, Contains(HasSubstr("NFC")));
  EXPECT_THAT([&] { with_tokenizer("options"); },
              FailsWith(ErrorCode::kUnsupported, "pre-tokenizer"));
}

TEST_F(GgufTokenizer, HasATokenForEachRowAndTheChatTemplate) {
  const Json keys = with_tokenizer("llama3", {641, 642}).keys;
  const Json& tokens = keys["tokenizer.ggml.tokens"];
  const Json& types = keys["tokenizer.ggml.token_type"];
  EXPECT_EQ(tokens.size(), 2048);
  EXPECT_EQ(Json({tokens[642], tokens[643]}), Json::array({"<|eot_id|>", "[PAD643]"}));
  EXPECT_EQ(Json({types[100], types[642], types[643]}), Json({1, 3, 5}));
  EXPECT_EQ(keys["tokenizer.ggml.merges"].size(), 384);
  EXPECT_EQ(keys["tokenizer.ggml.add_bos_token"], true);
  EXPECT_EQ(keys["tokenizer.ggml.bos_token_id"], 641);
  EXPECT_EQ(keys["tokenizer.ggml.eos_token_id"], 642);
  EXPECT_EQ(keys["tokenizer.ggml.eot_token_id"], 641);
  EXPECT_EQ(keys["tokenizer.chat_template"], "{{ message }}<|eot_id|>");
  EXPECT_EQ(with_tokenizer("qwen2").keys["tokenizer.ggml.token_type"][643], 4);
}

// The tokens that tiny_llama's tokenizer gains have the ids from 300 on.
ModelData with_special_tokens(const Json& config, int64_t rows) {
  ModelData model = tiny_model("tiny_llama");
  runtime::apply_tokenizer_settings({config, Json::object(), Json::object()}, model.info);
  model.info.spec.vocabulary = rows;
  return refilled(model);
}

TEST_F(GgufTokenizer, KeepsTheTokenizersOwnTokensAndStopsOnEachStopToken) {
  ModelData model = with_special_tokens(
      {{"eos_token", "<eos>"}, {"pad_token", "<pad>"}, {"additional_special_tokens", {"<turn>"}}},
      320);
  model.info.chat_template = "<turn>";
  model.info.named_chat_templates = {{"tool_use", "tools"}};
  model.info.generation.stop_tokens = {0, 302};
  Json keys = exported(model).keys;
  const auto id = [&](const char* role) {
    return keys[format("tokenizer.ggml.{}_token_id", role)];
  };
  EXPECT_EQ(Json({id("eos"), id("padding"), id("eot"), id("eom")}), Json({300, 301, 302, 0}));
  EXPECT_EQ(keys["tokenizer.chat_template.tool_use"], "tools");
  EXPECT_EQ(keys["tokenizer.chat_templates"], Json::array({"tool_use"}));

  // llama.cpp knows <|endoftext|>, 0, by its spelling.
  model.info.generation.stop_tokens = {0, 11, 12, 310, 302};
  keys = exported(model).keys;
  EXPECT_EQ(Json({id("eot"), id("eom"), id("fim_pad"), id("fim_rep")}), Json({302, 11, 12, 310}));
  model.info.generation.stop_tokens = {11, 12, 13, 14, 15, 16};
  std::filesystem::remove(file_);
  expect_refusal(model, "6 stop tokens");
}

TEST_F(GgufTokenizer, LeavesOutATokenWithoutARowAndNotesTheRules) {
  ModelData model = with_special_tokens({{"pad_token", "<pad>"}}, 299);
  model.info.generation.rules_json = R"({"suppress_tokens":[3]})";
  const Json keys = exported(model).keys;
  EXPECT_EQ(keys["tokenizer.ggml.tokens"].size(), 299);
  EXPECT_EQ(keys["tokenizer.ggml.merges"].size(), 42);
  EXPECT_FALSE(keys.contains("tokenizer.ggml.padding_token_id"));
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("suppress_tokens = [3]"), HasSubstr("no row for: 2")));
}

TEST_F(GgufTokenizer, SentencePieceTokensScoreByTheirMerges) {
  const Json keys = with_tokenizer("llama2", {2}).keys;
  EXPECT_THAT(notes_, IsEmpty());
  EXPECT_EQ(keys["tokenizer.ggml.model"], "llama");
  EXPECT_EQ(keys["tokenizer.ggml.add_space_prefix"], true);
  EXPECT_EQ(keys["tokenizer.ggml.unknown_token_id"], 0);
  const auto of = [&](const std::string& token, const char* key) {
    const auto tokens = keys["tokenizer.ggml.tokens"].get<std::vector<std::string>>();
    return keys[key].at(std::ranges::find(tokens, token) - tokens.begin());
  };
  EXPECT_EQ(of("<unk>", "tokenizer.ggml.token_type"), 2);
  EXPECT_EQ(of("<s>", "tokenizer.ggml.token_type"), 3);
  EXPECT_EQ(of("<0x0A>", "tokenizer.ggml.token_type"), 6);
  EXPECT_EQ(of("==", "tokenizer.ggml.scores"), -1);
  EXPECT_EQ(of("aa", "tokenizer.ggml.scores"), -2);

  with_tokenizer("mistral", {2});
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("after a special token")));
  EXPECT_THAT([&] { with_tokenizer("metaspace_always"); },
              FailsWith(ErrorCode::kUnsupported, "byte_fallback"));
}

TEST_F(GgufTokenizer, AModelMayLackATokenizerButNotRowsForOne) {
  ModelData model = tiny_model("tiny_llama");
  model.info.tokenizer_json = read_file("testdata/tokenizers/gpt2.json");
  expect_refusal(model, "641 tokens and the embedding only 300 rows");
  model.info.tokenizer_json.clear();
  EXPECT_EQ(exported(model).keys["tokenizer.ggml.model"], "no_vocab");
}

}  // namespace
}  // namespace ingot::exporting
