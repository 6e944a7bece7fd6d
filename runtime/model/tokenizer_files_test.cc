// The expected ids and roles are those that AutoTokenizer gives for the same files.

#include "runtime/model/tokenizer_files.h"

#include "core/io/container.h"
#include "core/io/file.h"
#include "core/testing.h"
#include "runtime/model/hugging_face.h"
#include "runtime/model/model_file.h"

namespace ingot::runtime {
namespace {

using namespace ingot::testing;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

namespace fs = std::filesystem;

// Its tokenizer has 300 tokens, of which <|endoftext|>, 0, is the only added one.
const fs::path kModel = "testdata/tiny_llama";

class TokenizerFiles : public ::testing::Test {
 protected:
  void write(const char* name, std::string_view text) const { write_file(folder_ / name, text); }

  ModelInfo read() const {
    ModelInfo info;
    read_tokenizer_files(folder_, kModel / "tokenizer.json", info);
    return info;
  }
  Tokenizer tokenizer() const {
    const ModelInfo info = read();
    return Tokenizer::from_json(info.tokenizer_json, info.tokenizer_tables);
  }

  const fs::path folder_ = scratch_folder();
};

TEST_F(TokenizerFiles, SettingsThatChangeNothingLeaveTheBytes) {
  write("tokenizer_config.json", R"({"bos_token": null, "eos_token": "<|endoftext|>",
      "pad_token": {"__type": "AddedToken", "content": "<|endoftext|>", "normalized": true},
      "add_bos_token": true, "add_eos_token": true, "extra_special_tokens": {},
      "added_tokens_decoder": {"0": {"content": "<|endoftext|>", "special": true}}})");
  EXPECT_EQ(read().tokenizer_json, read_file(kModel / "tokenizer.json"));
  EXPECT_THAT(read().special_tokens,
              ElementsAre(Pair("eos_token", "<|endoftext|>"), Pair("pad_token", "<|endoftext|>")));
}

// transformers loads only version 1.0, and an export holds these bytes.
TEST_F(TokenizerFiles, Version2BecomesTheFileThatItWasSavedFrom) {
  write("tokenizer_config.json", R"({"pad_token": "<added>"})");
  const auto file_of = [&](const std::string& name) {
    ModelInfo info;
    read_tokenizer_files(folder_, "testdata/tokenizers/" + name + ".json", info);
    const Tokenizer tokenizer = Tokenizer::from_json(info.tokenizer_json, info.tokenizer_tables);
    EXPECT_EQ(tokenizer.encode("<added>").back(), tokenizer.size() - 1) << name;
    return Json::parse(info.tokenizer_json);
  };
  for (const std::string name : {"smollm2", "llama2", "mistral"}) {
    Json rewritten = file_of(name + ".v2");
    Json original = file_of(name);
    // The library replaces the template for pairs of texts, which Ingot does not use.
    for (Json* file : {&rewritten, &original}) (*file)["post_processor"]["pair"] = nullptr;
    EXPECT_EQ(Json::diff(original, rewritten).dump(), "[]") << name;
  }
}

TEST_F(TokenizerFiles, ListedTokensComeFirstThenRolesThenTheOthers) {
  write("tokenizer_config.json", R"({"additional_special_tokens": ["<x>", "<b>"],
      "image_token": "<i>", "pad_token": "<p>", "unk_token": "<u>", "added_tokens_decoder": {
        "1000": {"content": "<b>", "special": true, "rstrip": true}, "300": {"content": "<a>"}}})");
  write("special_tokens_map.json", R"({"eos_token": "<unread>"})");
  write("added_tokens.json", R"({"<unread>": 302})");
  EXPECT_THAT(tokenizer().encode("<a><b>  <u><p><i><x>"),
              ElementsAre(300, 301, 302, 303, 304, 305));
  EXPECT_EQ(tokenizer().size(), 306);
  EXPECT_FALSE(tokenizer().is_special(300));
  EXPECT_TRUE(tokenizer().is_special(305));
  EXPECT_THAT(
      read().special_tokens,
      ElementsAre(Pair("image_token", "<i>"), Pair("pad_token", "<p>"), Pair("unk_token", "<u>")));
}

TEST_F(TokenizerFiles, TheOlderFilesCountWithoutADecoder) {
  write("tokenizer_config.json", R"({"eos_token": "<|endoftext|>"})");
  write("special_tokens_map.json", R"({"eos_token": {"content": "<e>"}, "pad_token": "<p>",
                                       "additional_special_tokens": ["<x>"]})");
  write("added_tokens.json", R"({"<e>": 301, "word": 300})");
  EXPECT_THAT(tokenizer().encode("word<e><p><x>"), ElementsAre(300, 301, 302, 303));
  EXPECT_FALSE(tokenizer().is_special(300));
  EXPECT_TRUE(tokenizer().is_special(301));
  EXPECT_EQ(read().special_tokens.at("eos_token"), "<e>");
}

TEST_F(TokenizerFiles, AClassFillsTheRolesThatAreLeftOut) {
  write("tokenizer_config.json", R"({"tokenizer_class": "GPT2TokenizerFast", "bos_token": null})");
  EXPECT_THAT(read().special_tokens,
              ElementsAre(Pair("eos_token", "<|endoftext|>"), Pair("unk_token", "<|endoftext|>")));
}

TEST_F(TokenizerFiles, NamesWhatIsMalformed) {
  for (const auto& [config, message] : std::vector<std::pair<const char*, const char*>>{
           {R"({"eos_token": 2})", "tokenizer_config.json: eos_token"},
           {R"({"added_tokens_decoder": {"x": {}}})", "'x' is not a token id"},
           {R"({"chat_template": [{"name": "default"}]})", "chat_template"}}) {
    write("tokenizer_config.json", config);
    EXPECT_THAT([&] { read(); }, FailsWith(ErrorCode::kCorrupt, message));
  }
}

TEST_F(TokenizerFiles, TemplatesInFilesReplaceThoseInTheConfig) {
  EXPECT_EQ(read().chat_template, "");
  write("tokenizer_config.json", R"({"chat_template": "plain"})");
  EXPECT_EQ(read().chat_template, "plain");
  write("tokenizer_config.json", R"({"chat_template": [
      {"name": "rag", "template": "a"}, {"name": "default", "template": "b"}]})");
  EXPECT_EQ(read().chat_template, "b");
  EXPECT_THAT(read().named_chat_templates, ElementsAre(Pair("rag", "a")));
  write("chat_template.jinja", "own file");
  EXPECT_EQ(read().chat_template, "own file");
  EXPECT_THAT(read().named_chat_templates, IsEmpty());
  fs::create_directory(folder_ / "additional_chat_templates");
  write("additional_chat_templates/tool_use.jinja", "c");
  EXPECT_THAT(read().named_chat_templates, ElementsAre(Pair("tool_use", "c")));
}

TEST_F(TokenizerFiles, TokensThatNoFileNamesFollowFromTheIds) {
  write("tokenizer_config.json", R"({"additional_special_tokens": ["<start>", "<turn>"]})");
  const auto derived = [&](int32_t start, const char* chat_template) {
    ModelInfo info = read();
    info.generation = {.stop_tokens = {7, 0, 301}, .start_token = start};
    info.chat_template = chat_template;
    derive_special_tokens(tokenizer(), info);
    return info.special_tokens;
  };
  EXPECT_THAT(derived(300, ""),
              ElementsAre(Pair("bos_token", "<start>"), Pair("eos_token", "<|endoftext|>")));
  EXPECT_THAT(derived(7, "<turn>"), ElementsAre(Pair("eos_token", "<turn>")));
  EXPECT_THAT(derived(7, "<turn>{{ eos_token }}"), ElementsAre(Pair("eos_token", "<|endoftext|>")));
}

TEST_F(TokenizerFiles, AModelFileStoresThemInVersion1) {
  ModelData model = read_hugging_face_folder(kModel);
  model.info.special_tokens = {{"pad_token", "<|endoftext|>"}};
  model.info.named_chat_templates = {{"tool_use", "{{ tools }}\n"}};
  write_model_file(folder_ / "m.ingot", model);
  const ModelInfo stored = read_model_file(folder_ / "m.ingot").info;
  EXPECT_EQ(stored.special_tokens, model.info.special_tokens);
  EXPECT_EQ(stored.named_chat_templates, model.info.named_chat_templates);
  EXPECT_EQ(read_container(folder_ / "m.ingot", "model", false).version, 1);
}

}  // namespace
}  // namespace ingot::runtime
