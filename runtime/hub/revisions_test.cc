// Which commit serves, online and offline.

#include <utility>

#include "runtime/hub/hub_testing.h"

namespace ingot::hub {
namespace {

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

}  // namespace
}  // namespace ingot::hub
