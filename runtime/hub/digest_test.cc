#include "runtime/hub/digest.h"

#include "core/testing.h"

namespace ingot::hub {
namespace {

// The hashes of "abc", as sha256sum and `git hash-object` compute them.
constexpr const char* kSha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
constexpr const char* kGitSha1 = "f2ba8f84ab5c1bce84a7b441cb1959cfc7093b7f";
constexpr const char* kGitSha256 =
    "c1cf6e465077930e88dc5136641d402f72a229ddd996f627d60e9639eaba35a6";

bool agrees(std::string_view bytes, std::string_view etag) {
  const std::filesystem::path file = testing::scratch_folder() / "blob";
  testing::write_file(file, bytes);
  return agrees_with_etag(file, etag, [] {});
}

TEST(Digest, GivesTheKnownHashes) {
  EXPECT_EQ(sha256("abc"), kSha256);
  EXPECT_EQ(git_sha1("abc"), kGitSha1);
  EXPECT_EQ(git_sha1(""), "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391");
}

TEST(Digest, ChecksAFileAgainstEachKindOfEtag) {
  for (const char* etag : {kSha256, kGitSha1, kGitSha256}) {
    EXPECT_TRUE(agrees("abc", etag)) << etag;
    EXPECT_FALSE(agrees("abd", etag)) << etag;
  }
  EXPECT_TRUE(agrees("abd", "5f3a-1c"));
}

TEST(Digest, NamesAFileThatCannotBeRead) {
  EXPECT_THAT([] { agrees_with_etag("absent", kSha256, [] {}); },
              testing::FailsWith(ErrorCode::kIo, "cannot read absent"));
}

}  // namespace
}  // namespace ingot::hub
