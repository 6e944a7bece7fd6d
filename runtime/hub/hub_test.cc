#include "runtime/hub/hub.h"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <future>
#include <optional>
#include <utility>

#include "core/io/file.h"
#include "core/testing.h"
#include "runtime/hub/mock_hub.h"
#include "runtime/hub/partial_blob.h"

namespace ingot::hub {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::HasSubstr;
using testing::HttpReply;
using testing::HttpRequest;
using ::testing::IsEmpty;
using testing::MockHub;
using ::testing::Throws;

constexpr const char* kWeights = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";

struct Cancelled {};

// Larger than libcurl's buffer, and with no period that would hide a wrong offset.
std::string counting_text(int from) {
  std::string text;
  while (text.size() < 1'500'000) text += std::to_string(from++);
  return text;
}

bool is_for_store(const HttpRequest& request) { return request.path.starts_with("/store/"); }

class HubTest : public ::testing::Test {
 protected:
  HubTest() {
    mock_.files = {{"config.json", "{}"}, {"tokenizer.json", "{ }"}, {kWeights, counting_text(0)}};
    for (const char* name : {"HF_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_ETAG_TIMEOUT"}) unsetenv(name);
    setenv("HF_ENDPOINT", mock_.hub.url().c_str(), 1);
    setenv("HF_HOME", cache_.c_str(), 1);
    setenv("HF_HUB_CACHE", cache_.c_str(), 1);
    setenv("no_proxy", "*", 1);
  }

  static fs::path download() { return download_model(MockHub::kId, Files::kModel, {}); }

  // Keeps the notes of this download in `notes_`.
  fs::path download_at(const std::string& revision) {
    notes_.clear();
    return download_model(format("{}@{}", MockHub::kId, revision), Files::kModel, {}, {},
                          [&](std::string_view line) { notes_.emplace_back(line); });
  }

  void answer_as_a_mirror() {
    mock_.tamper = [](const HttpRequest&, HttpReply& reply) {
      reply.headers.erase("X-Error-Code");
    };
  }

  fs::path blob(const std::string& file) const { return model_ / "blobs" / mock_.etag(file); }
  fs::path partial() const { return blob(kWeights) += ".ingot.incomplete"; }

  // Changes the last byte of each reply that carries `file`.
  void spoil(const std::string& file) {
    mock_.tamper = [file](const HttpRequest& request, HttpReply& reply) {
      if (request.path.ends_with(file) && reply.status / 100 == 2) reply.body.back() ^= 1;
    };
  }

  void leave_partial(std::string_view bytes) const {
    fs::create_directories(partial().parent_path());
    testing::write_file(partial(), bytes);
  }

  void expect_whole(const fs::path& snapshot) const {
    for (const auto& [name, bytes] : mock_.files) {
      EXPECT_TRUE(read_file(snapshot / name) == bytes) << name;
    }
  }

  void always_reply(const HttpReply& fixed) {
    mock_.tamper = [fixed](const HttpRequest&, HttpReply& reply) { reply = fixed; };
  }

  std::vector<std::string> ranges_asked_of_store() {
    std::vector<std::string> ranges;
    for (const auto& request : mock_.store.take_requests()) {
      ranges.push_back(request.header("Range"));
    }
    return ranges;
  }

  MockHub mock_;
  std::vector<std::string> notes_;
  const fs::path cache_ = testing::scratch_folder();
  const fs::path model_ = cache_ / "models--acme--tiny";
};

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

TEST_F(HubTest, ReportsProgressUpToTheSize) {
  const int64_t size = std::ssize(mock_.files[kWeights]);
  std::vector<int64_t> steps;
  download_model(MockHub::kId, Files::kModel,
                 [&](std::string_view file, int64_t done, int64_t total) {
                   if (file == kWeights && total == size) steps.push_back(done);
                 });
  ASSERT_GT(steps.size(), 2);
  EXPECT_TRUE(std::ranges::is_sorted(steps));
  EXPECT_EQ(steps.front(), 0);
  EXPECT_EQ(steps.back(), size);
}

TEST_F(HubTest, ResumesAfterCancelling) {
  const Progress cancel = [](std::string_view file, int64_t done, int64_t) {
    if (file == kWeights && done > 0) throw Cancelled();
  };
  EXPECT_THAT([&] { download_model(MockHub::kId, Files::kModel, cancel); }, Throws<Cancelled>());
  EXPECT_FALSE(fs::exists(model_ / "snapshots" / mock_.commit / kWeights));
  const auto kept = fs::file_size(partial());
  expect_whole(download());
  EXPECT_THAT(ranges_asked_of_store(), ElementsAre("", format("bytes={}-", kept)));
}

TEST_F(HubTest, CancelsWhileTheHubIsSilentAndDoesNotTurnToTheCache) {
  download();
  always_reply({.silent = true});
  const Progress cancel = [](auto...) { fail(ErrorCode::kCancelled, "interrupted"); };
  EXPECT_THAT([&] { download_model(MockHub::kId, Files::kModel, cancel); },
              FailsWith(ErrorCode::kCancelled, "interrupted"));
}

TEST_F(HubTest, FollowsALineThatKeepsBreaking) {
  mock_.tamper = [](const HttpRequest&, HttpReply& reply) { reply.cut_after = 400'000; };
  expect_whole(download());
  EXPECT_THAT(ranges_asked_of_store(),
              ElementsAre("", "bytes=400000-", "bytes=800000-", "bytes=1200000-"));
}

TEST_F(HubTest, TriesAgainWhenAServerIsBusy) {
  int look_ups = 0;
  int fetches = 0;
  mock_.tamper = [&](const HttpRequest& request, HttpReply& reply) {
    if (request.method == "HEAD" && look_ups++ == 0) reply = {.status = 429};
    if (is_for_store(request) && fetches++ == 0) reply = {.status = 503, .body = "busy"};
  };
  expect_whole(download());
}

TEST_F(HubTest, AFirstDownloadWaitsAsLongAsTheHubAsks) {
  for (const auto& header : {std::pair<std::string, std::string>("Retry-After", "1"),
                             {"RateLimit", R"("resolvers";r=0;t=1)"}}) {
    fs::remove_all(model_);
    std::vector<std::chrono::steady_clock::time_point> asked;
    mock_.tamper = [&](const HttpRequest&, HttpReply& reply) {
      asked.push_back(std::chrono::steady_clock::now());
      if (asked.size() == 1) reply = {.status = 429, .headers = {header}};
    };
    expect_whole(download());
    EXPECT_GE(asked.at(1) - asked.at(0), std::chrono::seconds(1)) << header.first;
  }
}

TEST_F(HubTest, ALookUpThatTimesOutBetweenFilesIsTriedAgain) {
  setenv("HF_HUB_ETAG_TIMEOUT", "1", 1);
  int look_ups = 0;
  mock_.tamper = [&](const HttpRequest& request, HttpReply& reply) {
    if (request.method == "HEAD" && ++look_ups == 2) reply = {.silent = true};
  };
  expect_whole(download());
}

TEST_F(HubTest, FollowsARedirectThatSpellsOutItsOwnHost) {
  mock_.tamper = [&](const HttpRequest&, HttpReply& reply) {
    const auto location = reply.headers.find("Location");
    if (location != reply.headers.end() && location->second.starts_with('/'))
      location->second.insert(0, mock_.hub.url());
  };
  expect_whole(download_model("acme/old-name", Files::kModel, {}));
}

TEST_F(HubTest, StartsOverWhenTheRangeIsIgnored) {
  leave_partial("junk");
  mock_.tamper = [&](const HttpRequest& request, HttpReply& reply) {
    if (is_for_store(request)) reply = {.body = mock_.files.at(kWeights)};
  };
  expect_whole(download());
}

TEST_F(HubTest, GivesUpWhenEveryAttemptBreaksAtTheSamePlace) {
  mock_.tamper = [&](const HttpRequest& request, HttpReply& reply) {
    if (is_for_store(request)) reply = {.body = mock_.files.at(kWeights), .cut_after = 9};
  };
  EXPECT_THAT(download, FailsWith(ErrorCode::kIo, "cannot get model.safetensors of acme/tiny"));
}

TEST_F(HubTest, StartsOverFromAPartialFileThatIsTooLong) {
  leave_partial(counting_text(7) + counting_text(7));
  expect_whole(download());
}

TEST_F(HubTest, KeepsNothingOfAWrongBody) {
  const HttpReply page{.body = "<html>Sign in</html>"};
  const HttpReply wrong_range{
      .status = 206, .headers = {{"Content-Range", "bytes 1-2/3"}}, .body = "ab"};
  const HttpReply too_long{.status = 206,
                           .headers = {{"Content-Range", "bytes 4-9999999/10000000"}},
                           .body = counting_text(7) + counting_text(7)};
  for (const HttpReply& wrong : {page, wrong_range, too_long}) {
    leave_partial("0123");
    mock_.tamper = [&](const HttpRequest& request, HttpReply& reply) {
      if (is_for_store(request)) reply = wrong;
    };
    EXPECT_THAT(download, FailsWith(ErrorCode::kIo, "sent the wrong"));
    EXPECT_EQ(fs::file_size(partial()), 0);
  }
}

TEST_F(HubTest, KeepsNothingOfWrongBytesOfTheRightLength) {
  for (const std::string file : {"tokenizer.json", kWeights}) {
    spoil(file);
    EXPECT_THAT(download, FailsWith(ErrorCode::kCorrupt, "do not match its hash")) << file;
    EXPECT_FALSE(is_present(model_ / "snapshots" / mock_.commit / file));
    for (const fs::path& left : fs::directory_iterator(model_ / "blobs")) {
      EXPECT_FALSE(left.filename().string().starts_with(mock_.etag(file))) << left;
    }
  }
  EXPECT_THAT(ranges_asked_of_store(), ElementsAre(""));
}

TEST_F(HubTest, StartsOverOnceIfAResumedFileFailsItsHash) {
  leave_partial("junk");
  expect_whole(download());
  EXPECT_THAT(ranges_asked_of_store(), ElementsAre("bytes=4-", ""));

  fs::remove_all(model_);
  leave_partial(std::string(mock_.files[kWeights].size(), '\0'));
  expect_whole(download());
  EXPECT_THAT(ranges_asked_of_store(), ElementsAre(""));

  fs::remove_all(model_);
  leave_partial("0123");
  spoil(kWeights);
  EXPECT_THAT(download, FailsWith(ErrorCode::kCorrupt, "do not match its hash"));
  EXPECT_THAT(ranges_asked_of_store(), ElementsAre("bytes=4-", ""));
}

TEST_F(HubTest, LeavesAnotherProgramsPartialFileAlone) {
  const fs::path foreign = blob(kWeights) += ".incomplete";
  const std::string holes(1000, '\0');
  fs::create_directories(foreign.parent_path());
  testing::write_file(foreign, holes);
  expect_whole(download());
  EXPECT_THAT(ranges_asked_of_store(), ElementsAre(""));
  EXPECT_EQ(read_file(foreign), holes);
}

TEST_F(HubTest, ReplacesAWrongBlobOfTheRightSize) {
  fs::create_directories(model_ / "blobs");
  testing::write_file(blob(kWeights), std::string(mock_.files[kWeights].size(), '\0'));
  expect_whole(download());
}

TEST_F(HubTest, FindsWeightsThatHaveChangedInTheCache) {
  const fs::path snapshot = download();
  const auto verify = [&] { verify_weights(snapshot, [](auto...) {}); };
  testing::write_file(blob("config.json"), "{\"edited\": 1}");
  verify();
  std::string bytes = mock_.files[kWeights];
  bytes[1000] ^= 1;
  testing::write_file(blob(kWeights), bytes);
  EXPECT_THAT(verify, FailsWith(ErrorCode::kCorrupt, fs::canonical(blob(kWeights)).string()));
  fs::remove(blob(kWeights));
  EXPECT_TRUE(read_file(download() / kWeights) == mock_.files[kWeights]);
}

TEST_F(HubTest, TextForAClosedStreamStaysOutOfTheCache) {
  const int saved = dup(STDERR_FILENO);
  close(STDERR_FILENO);
  {
    const PartialBlob open_blob(blob(kWeights), 4);
    EXPECT_EQ(write(STDERR_FILENO, "text", 4), -1);
  }
  dup2(saved, STDERR_FILENO);
  close(saved);
  EXPECT_EQ(read_file(partial()), "");
}

TEST_F(HubTest, RejectsMetadataThatIsNoFileName) {
  for (const char* header : {"ETag", "X-Repo-Commit"}) {
    for (const char* value : {"../x", "..", ""}) {
      mock_.tamper = [&](const HttpRequest&, HttpReply& reply) { reply.headers[header] = value; };
      EXPECT_THAT(download, FailsWith(ErrorCode::kIo, "no valid commit, etag and size"));
    }
  }
  EXPECT_TRUE(fs::is_empty(cache_));
}

TEST_F(HubTest, WaitsForAnotherDownloadOfTheSameBlob) {
  std::optional<FileLock> other;
  other.emplace(cache_ / ".locks/models--acme--tiny" / (mock_.etag(kWeights) + ".lock"), [] {});
  const Progress finish_other = [&](std::string_view file, int64_t, int64_t total) {
    if (file != kWeights || total == 0) return;
    testing::write_file(blob(kWeights), mock_.files[kWeights]);
    other.reset();
  };
  expect_whole(download_model(MockHub::kId, Files::kModel, finish_other));
  EXPECT_THAT(mock_.store.take_requests(), IsEmpty());
}

TEST_F(HubTest, TwoDownloadsAtOnceFetchTheWeightsOnce) {
  auto other = std::async(std::launch::async, download);
  expect_whole(download());
  expect_whole(other.get());
  EXPECT_EQ(mock_.store.take_requests().size(), 1);
}

TEST_F(HubTest, OfflineMakesNoRequest) {
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_THAT(download, FailsWith(ErrorCode::kNotFound, "HF_HUB_OFFLINE"));
  EXPECT_THAT(mock_.hub.take_requests(), IsEmpty());

  unsetenv("HF_HUB_OFFLINE");
  const fs::path snapshot = download();
  mock_.hub.take_requests();
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_EQ(download(), snapshot);
  fs::remove(snapshot / kWeights);
  EXPECT_THAT(download, FailsWith(ErrorCode::kNotFound, "lacks model.safetensors"));
  EXPECT_THAT(mock_.hub.take_requests(), IsEmpty());
}

TEST_F(HubTest, TheCacheServesWithANoteWhenTheHubDoesNot) {
  const fs::path snapshot = download_at("main");
  EXPECT_THAT(notes_, IsEmpty());
  const auto expect_the_cache = [&](const char* cause) {
    EXPECT_EQ(download_at("main"), snapshot);
    EXPECT_THAT(notes_, ElementsAre(HasSubstr("Using the cached acme/tiny@" + mock_.commit)));
    EXPECT_THAT(notes_, ElementsAre(HasSubstr(cause)));
  };
  setenv("HF_HUB_ETAG_TIMEOUT", "1", 1);
  const std::vector<std::pair<HttpReply, const char*>> cases = {
      {{.status = 500}, "HTTP 500"},      {{.status = 429}, "HTTP 429"},
      {{.status = 401}, "HF_TOKEN"},      {{.status = 403}, "HTTP 403"},
      {{.status = 404}, "no such model"}, {{.body = "a proxy's page"}, "any proxy"},
      {{.silent = true}, "cannot get"}};
  for (const auto& [reply, cause] : cases) {
    always_reply(reply);
    expect_the_cache(cause);
  }
  mock_.hub.stop();
  expect_the_cache("Failed to connect");
  setenv("HF_HUB_OFFLINE", "1", 1);
  expect_the_cache("HF_HUB_OFFLINE");
}

TEST_F(HubTest, TheCacheDoesNotServeWhatTheHubSaysIsGone) {
  download();
  for (const char* code : {"RevisionNotFound", "EntryNotFound"}) {
    always_reply({.status = 404, .headers = {{"X-Error-Code", code}}});
    EXPECT_THAT(download, FailsWith(ErrorCode::kNotFound, mock_.commit + " runs the cached"));
  }
}

TEST_F(HubTest, ABrokenUpdateIsAnErrorThatNamesTheCachedCommit) {
  const fs::path snapshot = download();
  const std::string earlier = std::exchange(mock_.commit, std::string(40, 'b'));
  const std::string way_back = format("acme/tiny@{} runs the cached commit", earlier);
  mock_.files[kWeights] = counting_text(1);
  for (const auto& [status, code] : {std::pair(403, ErrorCode::kIo), {404, ErrorCode::kNotFound}}) {
    mock_.tamper = [status](const HttpRequest& request, HttpReply& reply) {
      if (request.path.ends_with(kWeights)) reply = {.status = status};
    };
    EXPECT_THAT(download, FailsWith(code, way_back));
  }
  spoil(kWeights);
  EXPECT_THAT(download, FailsWith(ErrorCode::kCorrupt, way_back));
  mock_.store.stop();
  EXPECT_THAT(download, FailsWith(ErrorCode::kIo, way_back));
  EXPECT_EQ(read_file(model_ / "refs/main"), earlier);
  EXPECT_EQ(download_at(earlier), snapshot);
}

TEST_F(HubTest, ACopyOfTheCurrentCommitOutlastsAFailedLookUpButNotWrongBytes) {
  const fs::path snapshot = download();
  fs::remove_all(model_ / ".no_exist");
  mock_.tamper = [](const HttpRequest&, HttpReply& reply) {
    if (reply.status == 404) reply = {.status = 403};
  };
  EXPECT_EQ(download_at("main"), snapshot);
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("HTTP 403")));
  fs::remove(blob("tokenizer.json"));
  spoil("tokenizer.json");
  EXPECT_THAT(download, FailsWith(ErrorCode::kCorrupt, "do not match its hash"));
}

TEST_F(HubTest, SaysOnceThatAnEtagIsNoHash) {
  mock_.tamper = [](const HttpRequest&, HttpReply& reply) {
    for (const char* header : {"ETag", "X-Linked-Etag"}) {
      if (reply.headers.contains(header)) reply.headers[header] += "-1";
    }
  };
  expect_whole(download_at("main"));
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("checked only by size")));
}

TEST_F(HubTest, ARevisionHasARefOfItsOwn) {
  mock_.branch = "refs%2Fpr%2F1";
  const fs::path snapshot = download_at("refs/pr/1");
  expect_whole(snapshot);
  EXPECT_EQ(read_file(model_ / "refs/refs/pr/1"), mock_.commit);
  EXPECT_FALSE(fs::exists(model_ / "refs/main"));
  EXPECT_THAT([&] { download_at("v2"); },
              FailsWith(ErrorCode::kNotFound, "no branch, tag or commit v2"));
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_EQ(download_at("refs/pr/1"), snapshot);
  EXPECT_THAT([&] { download_at("v2"); }, FailsWith(ErrorCode::kNotFound, "@v2 is not cached"));
}

TEST_F(HubTest, APinnedCommitThatIsWhollyCachedNeedsNoRequest) {
  for (const bool is_mirror : {false, true}) {
    fs::remove_all(model_);
    if (is_mirror) answer_as_a_mirror();
    const fs::path snapshot = download_at(mock_.commit);
    EXPECT_FALSE(fs::exists(model_ / "refs"));
    mock_.hub.take_requests();
    EXPECT_EQ(download_at(mock_.commit), snapshot);
    EXPECT_THAT(mock_.hub.take_requests(), IsEmpty());
    EXPECT_THAT(notes_, IsEmpty());

    fs::remove(snapshot / "tokenizer.json");
    expect_whole(download_at(mock_.commit));
  }
}

TEST_F(HubTest, APinnedCommitServesAfterTheHubHasDroppedIt) {
  const fs::path snapshot = download();
  fs::remove_all(model_ / ".no_exist");
  const std::string dropped = std::exchange(mock_.commit, std::string(40, 'b'));
  EXPECT_EQ(download_at(dropped), snapshot);
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("no branch, tag or commit")));
}

TEST_F(HubTest, RefusesAnotherCommitThanThePinnedOne) {
  mock_.branch = std::string(40, 'b');
  EXPECT_THAT([&] { download_at(mock_.branch); }, FailsWith(ErrorCode::kIo, "not " + mock_.branch));
}

TEST_F(HubTest, TellsWhichSnapshotAPathIsIn) {
  const auto origin = [](const fs::path& path) {
    const auto found = snapshot_at(path);
    return found ? format("{}@{}", found->id, found->commit) : "";
  };
  const fs::path snapshot = download();
  const fs::path link = cache_ / "link";
  fs::create_directory_symlink(snapshot, link);
  for (const fs::path& path : {snapshot, snapshot / "", snapshot / kWeights, snapshot / "in/file",
                               fs::relative(snapshot), link, link / kWeights}) {
    EXPECT_EQ(origin(path), "acme/tiny@" + mock_.commit) << path;
  }
  EXPECT_EQ(origin("models--gpt2/snapshots/" + mock_.commit), "gpt2@" + mock_.commit);
  for (const fs::path& path :
       {fs::path(), model_, snapshot / "..", blob(kWeights), model_ / "snapshots/mine",
        cache_ / "datasets--a--b/snapshots" / mock_.commit}) {
    EXPECT_EQ(origin(path), "") << path;
  }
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

TEST_F(HubTest, RefusesAFileLargerThanTheDiskBeforeFetchingIt) {
  mock_.tamper = [](const HttpRequest&, HttpReply& reply) {
    if (reply.status == 302) reply.headers["X-Linked-Size"] = "9000000000000000000";
  };
  EXPECT_THAT(download, FailsWith(ErrorCode::kIo, "No space left on device"));
  EXPECT_THAT(mock_.store.take_requests(), IsEmpty());
}

TEST_F(HubTest, ResumesAfterAFailedWrite) {
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit small{.rlim_cur = 100'000, .rlim_max = usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  EXPECT_THAT(download, FailsWith(ErrorCode::kIo, "File too large"));
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
  expect_whole(download());
  EXPECT_THAT(ranges_asked_of_store(), ElementsAre("", "bytes=100000-"));
}

}  // namespace
}  // namespace ingot::hub
