// One file on its way into the cache: retries, resuming, hashes and other downloads.

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <optional>
#include <utility>

#include "runtime/hub/hub_testing.h"
#include "runtime/hub/partial_blob.h"

namespace ingot::hub {
namespace {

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

TEST_F(HubTest, SaysOnceThatAnEtagIsNoHash) {
  mock_.tamper = [](const HttpRequest&, HttpReply& reply) {
    for (const char* header : {"ETag", "X-Linked-Etag"}) {
      if (reply.headers.contains(header)) reply.headers[header] += "-1";
    }
  };
  expect_whole(download_at("main"));
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("checked only by size")));
}

}  // namespace
}  // namespace ingot::hub
