// Which files a download takes, where it puts them, and how it fails.

#include "runtime/hub/hub_testing.h"

namespace ingot::hub {
namespace {

TEST(IsModelId, FollowsTheHubsRules) {
  for (const char* id : {"gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "a_b/Qwen2.5-0.5B"}) {
    EXPECT_TRUE(is_model_id(id)) << id;
  }
  for (const char* id : {"", "/a", "a/", "a/b/c", "./a", "../a", "a/..", "a--b", "a b", "a/b?c",
                         "-a", "a.", "a/b.git", "~/a"}) {
    EXPECT_FALSE(is_model_id(id)) << id;
  }
  EXPECT_FALSE(is_model_id(std::string(97, 'a')));
}

TEST(IsModelId, TakesARevisionThatStaysInTheCache) {
  for (const char* id : {"gpt2@main", "a/b@v1.0+int4", "a/b@refs/pr/1", "a/b@12fd25f"}) {
    EXPECT_TRUE(is_model_id(id)) << id;
  }
  for (const char* id : {"@main", "a@", "a@..", "a@../x", "a@x/../../y", "a@/x", "a@x/", "a@x//y",
                         "a@.", "a@x/.y", "a@x@y", "a@x y", "a@x\\y", "a@x\n", "./a@main"}) {
    EXPECT_FALSE(is_model_id(id)) << id;
  }
}

TEST_F(HubTest, RejectsWhatIsNoId) {
  EXPECT_THAT([] { download_model("a/b/c", Files::kModel, {}); },
              FailsWith(ErrorCode::kInvalidArgument, "'a/b/c' is no hub id"));
}

TEST_F(HubTest, WritesTheSharedLayout) {
  const fs::path snapshot = download();
  EXPECT_EQ(snapshot, model_ / "snapshots" / mock_.commit);
  expect_whole(snapshot);
  for (const char* name : {"config.json", kWeights}) {
    EXPECT_EQ(fs::read_symlink(snapshot / name), "../../blobs/" + mock_.etag(name));
  }
  EXPECT_EQ(read_file(model_ / "refs/main"), mock_.commit);
  EXPECT_TRUE(fs::exists(model_ / ".no_exist" / mock_.commit / "generation_config.json"));
  EXPECT_FALSE(fs::exists(partial()));
}

TEST_F(HubTest, ResolvesMainOnceAndThenAsksNothingItKnows) {
  download();
  const auto requests = mock_.hub.take_requests();
  for (size_t i = 1; i < requests.size(); ++i) {
    EXPECT_THAT(requests[i].path, HasSubstr(mock_.commit));
    EXPECT_EQ(requests[i].header("Accept-Encoding"), "identity");
  }
  download();
  EXPECT_EQ(mock_.hub.take_requests().size(), 1);
}

TEST_F(HubTest, FetchesAllOfTheTokenizerAndNoWeightsWhenAsked) {
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
                           "chat_template.jinja", "additional_chat_templates/tool_use.jinja"}) {
    mock_.files[name] = name;
  }
  const fs::path snapshot = download_model(MockHub::kId, Files::kTokenizer, {});
  EXPECT_FALSE(fs::exists(snapshot / kWeights));
  mock_.files.erase(kWeights);
  expect_whole(snapshot);
}

TEST_F(HubTest, FetchesTheModulesOfSentenceTransformersAndAVocabulary) {
  mock_.files = {{"config.json", "{}"},
                 {"vocab.txt", "a"},
                 {kWeights, "weights"},
                 {"sentence_bert_config.json", "length"},
                 {"modules.json",
                  R"([{"type": "a.Transformer", "path": ""}, {"type": "a.Pooling", "path": "1_P"},
                                      {"type": "a.Dense", "path": "2_D"}, {"type": "a.Normalize", "path": "3_N"}])"},
                 {"1_P/config.json", "pooling"},
                 {"2_D/config.json", "dense"}};
  EXPECT_EQ(read_file(download_model(MockHub::kId, Files::kTokenizer, {}) / "vocab.txt"), "a");
  EXPECT_THAT(download, FailsWith(ErrorCode::kNotFound, "no 2_D/model.safetensors"));
  ++mock_.commit[0];
  mock_.files["2_D/model.safetensors"] = "matrix";
  expect_whole(download());
}

TEST_F(HubTest, AnAdapterNeedsOnlyItsOwnFiles) {
  mock_.files = {{"adapter_config.json", "{}"}};
  EXPECT_THAT(download, FailsWith(ErrorCode::kNotFound, "no adapter_model.safetensors"));
  mock_.commit = std::string(40, 'b');
  mock_.files["adapter_model.bin"] = "weights";
  expect_whole(download());
  setenv("HF_HUB_OFFLINE", "1", 1);
  expect_whole(download());
}

TEST_F(HubTest, FetchesEachShardOnce) {
  mock_.files = {{"config.json", "{}"},
                 {"generation_config.json", ""},
                 {"tokenizer_config.json", "template"},
                 {"quantize_config.json", "settings"},
                 {kIndex, R"({"weight_map": {"a": "1.safetensors", "b": "1.safetensors",
                                             "c": "in/2 #.safetensors"}})"},
                 {"1.safetensors", "one"},
                 {"in/2%20%23.safetensors", "two"}};
  const fs::path snapshot = download();
  EXPECT_EQ(read_file(snapshot / "generation_config.json"), "");
  EXPECT_EQ(read_file(snapshot / "tokenizer_config.json"), "template");
  EXPECT_EQ(read_file(snapshot / "quantize_config.json"), "settings");
  EXPECT_EQ(read_file(snapshot / "1.safetensors"), "one");
  EXPECT_EQ(read_file(snapshot / "in/2 #.safetensors"), "two");
  EXPECT_EQ(mock_.store.take_requests().size(), 2);
}

TEST_F(HubTest, FetchesPyTorchWeightsOnlyIfThereAreNoSafetensors) {
  mock_.files["pytorch_model.bin"] = "pickle";
  EXPECT_FALSE(fs::exists(download() / "pytorch_model.bin"));

  ++mock_.commit[0];
  mock_.files.erase(kWeights);
  expect_whole(download());

  ++mock_.commit[0];
  mock_.files = {
      {"config.json", "{}"},
      {"pytorch_model.bin.index.json", R"({"weight_map": {"a": "1.bin", "b": "2.bin"}})"},
      {"1.bin", "one"},
      {"2.bin", "two"}};
  expect_whole(download());
  setenv("HF_HUB_OFFLINE", "1", 1);
  expect_whole(download());
}

TEST_F(HubTest, RejectsABadShardIndex) {
  mock_.files.erase(kWeights);
  for (const char* index : {R"({"weight_map": {"a": "../x"}})", R"({"weight_map": {"a": "/x"}})",
                            R"({"weight_map": {"a": 1}})", R"({"weight_map": {}})", "{}", "{"}) {
    ++mock_.commit[0];
    mock_.files[kIndex] = index;
    EXPECT_THAT(download, FailsWith(ErrorCode::kCorrupt, kIndex)) << index;
  }
}

TEST_F(HubTest, ANewCommitReusesUnchangedBlobs) {
  const fs::path old_snapshot = download();
  mock_.commit = std::string(40, 'b');
  mock_.files["config.json"] = R"({"new": 1})";
  expect_whole(download());
  EXPECT_EQ(read_file(old_snapshot / "config.json"), "{}");
  EXPECT_EQ(read_file(model_ / "refs/main"), mock_.commit);
  EXPECT_EQ(mock_.store.take_requests().size(), 1);
}

TEST_F(HubTest, ReplacesADeletedBlob) {
  fs::remove(fs::canonical(download() / kWeights));
  expect_whole(download());
}

TEST_F(HubTest, FollowsARenamedModel) {
  expect_whole(download_model("acme/old-name", Files::kModel, {}));
}

TEST_F(HubTest, DoesNotRecordWhatOnlyAMirrorLacks) {
  answer_as_a_mirror();
  expect_whole(download());
  EXPECT_FALSE(fs::exists(model_ / ".no_exist"));
}

TEST_F(HubTest, ShowsTheTokenToTheHubButNotToTheStore) {
  setenv("HF_TOKEN", "secret", 1);
  download();
  for (const auto& request : mock_.hub.take_requests()) {
    EXPECT_EQ(request.header("Authorization"), "Bearer secret");
  }
  EXPECT_EQ(mock_.store.take_requests().at(0).header("Authorization"), "");
}

TEST_F(HubTest, ChecksTheConfigBeforeTheWeights) {
  const auto download_and_reject = [] {
    download_model(MockHub::kId, Files::kModel, {}, [](const fs::path& config) {
      fail(ErrorCode::kUnsupported, "rejected {}", read_file(config));
    });
  };
  EXPECT_THAT(download_and_reject, FailsWith(ErrorCode::kUnsupported, "rejected {}"));
  EXPECT_THAT(mock_.store.take_requests(), IsEmpty());
  download();
  mock_.hub.stop();
  EXPECT_THAT(download_and_reject, FailsWith(ErrorCode::kUnsupported, "rejected {}"));
}

TEST_F(HubTest, NamesWhatIsMissing) {
  EXPECT_THAT([] { download_model("acme/typo", Files::kModel, {}); },
              FailsWith(ErrorCode::kNotFound, "no model acme/typo: check the spelling"));
  mock_.files.erase(kWeights);
  EXPECT_THAT(download, FailsWith(ErrorCode::kNotFound, "nor pytorch_model.bin"));
  ++mock_.commit[0];
  mock_.files[kIndex] = R"({"weight_map": {"a": "1.safetensors"}})";
  EXPECT_THAT(download, FailsWith(ErrorCode::kNotFound, "no 1.safetensors for acme/tiny"));
  mock_.files.erase("config.json");
  EXPECT_THAT(download, FailsWith(ErrorCode::kNotFound, "no config.json for acme/tiny"));
}

TEST_F(HubTest, NamesWhyTheHubDoesNotServe) {
  always_reply({.status = 401, .headers = {{"X-Error-Code", "GatedRepo"}}});
  EXPECT_THAT(download, FailsWith(ErrorCode::kIo, "acme/tiny is gated"));
  always_reply({.status = 403, .headers = {{"X-Error-Message", "Not here"}}});
  EXPECT_THAT(download, FailsWith(ErrorCode::kIo, "403 for config.json of acme/tiny: Not here"));
  always_reply({.status = 307, .headers = {{"Location", "/again"}}});
  EXPECT_THAT(download, FailsWith(ErrorCode::kIo, "too many redirects"));
  mock_.hub.stop();
  EXPECT_THAT(download, FailsWith(ErrorCode::kIo, mock_.hub.url() + ": Failed to connect"));
}

TEST_F(HubTest, NamesACacheThatCannotBeWritten) {
  testing::write_file(model_, "a file in the folder's place");
  EXPECT_THAT(download, FailsWith(ErrorCode::kIo, "Not a directory (HF_HUB_CACHE"));
}

}  // namespace
}  // namespace ingot::hub
